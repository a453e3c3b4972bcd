"""Every check of a whole ledger: its hashes and seals, its storage, and its projections."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from tallystick.ledger.reader import LogReader
from tallystick.ledger.seals import Seal
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.ledger.store.storage_check import storage_problems
from tallystick.ledger.verify import FleetResult, verify_ledger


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
    from tallystick.queries.segments import check_segments

    return check_segments(log)
