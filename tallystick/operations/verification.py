"""Every check of a whole ledger: its hashes and seals, its storage, and its projections."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from tallystick.ledger.reader import LogReader
from tallystick.ledger.seals import Seal
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.ledger.store.storage_check import storage_problems
from tallystick.ledger.verify import FleetResult, verify_ledger
from tallystick.streams.client.connection import Connection, Progress


def verify_connection(
    ledger: Connection,
    anchors: Sequence[Seal],
    verifier_key: str | None,
    progress: Progress,
) -> tuple[list[FleetResult], list[str]]:
    """Verifies the log and then, if it is sound, the projections made from it."""
    # A remote ledger is fetched anew: its local mirror would hide a change at the source.
    fetch = getattr(ledger, "fresh_reader", lambda: nullcontext(ledger.reader()))
    with fetch() as log, progress("Verifying", sum(head.size for head in log.heads())) as advance:
        fleets, problems = verify_log(log, anchors, verifier_key, advance)
    if not problems and not any(fleet.problems for fleet in fleets):
        problems = projection_problems(ledger.reader())
    return fleets, problems


def verify_log(
    log: LogReader,
    anchors: Sequence[Seal] = (),
    verifier_key: str | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> tuple[list[FleetResult], list[str]]:
    """Each fleet's result, and the problems that lie outside the fleets' trees."""
    with ThreadPoolExecutor(1) as pool:
        storage = pool.submit(storage_problems, log.folder) if isinstance(log, SqliteLog) else None
        erasures = log.erasures() if isinstance(log, SqliteLog) else ()
        fleets = verify_ledger(log, anchors, verifier_key, advance, erasures)
        return fleets, storage.result() if storage else []


def projection_problems(log: LogReader) -> list[str]:
    if not any(log.cache.rglob("*.parquet")):
        return []
    from tallystick.queries.segment_check import check_segments

    return check_segments(log)
