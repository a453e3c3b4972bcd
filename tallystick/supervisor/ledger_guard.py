"""Keeps a ledger that lies in the working tree from being lost to a job that cleans the tree."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tallystick.ledger.store.spare import SpareLinks
from tallystick.supervisor.git import Repository

_LOOK_SECONDS = 0.25


@contextmanager
def guarding_ledger(
    repository: Repository, folder: Path, say: Callable[[str], None]
) -> Iterator[None]:
    """Puts the ledger back whenever it is removed. The caller has it open throughout."""
    spare, over = SpareLinks.of(folder), threading.Event()
    if spare is None or repository.root not in spare.folder.parents:
        yield
        return

    def look() -> None:
        with suppress(OSError):  # The job is removing it again, and the next look mends that.
            spare.put_back()
            spare.renew()
            if spare.was_put_back():
                say(f"the ledger at {spare.folder} was removed, and has been put back whole")

    def watch() -> None:
        while not over.wait(_LOOK_SECONDS):
            look()
        look()

    repository.shield_from_clean(spare.folder)
    with ExitStack() as stack:
        try:
            stack.enter_context(spare.kept())
        except OSError as error:
            say(f"a job could remove the ledger, which cannot be linked into git's folder: {error}")
        else:
            watcher = threading.Thread(target=watch, name="ledger guard", daemon=True)
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(over.set)
        yield
