"""Signs what a log has committed, and never two trees that conflict."""

from tallystick.ledger.errors import DamagedFleetError, noting_damage
from tallystick.ledger.keys import LedgerKeys
from tallystick.ledger.reader import Head
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.ledger.tree import Frontier, leaf_hash


def seal_fleets(log: SqliteLog, keys: LedgerKeys) -> list[str]:
    """Each fleet's seal, after checking that its entries extend the last one that was signed.

    A damaged fleet gets none. That is an error if it leaves nothing to seal.
    """
    trees, damaged = {}, dict[str, str]()
    for fleet, tree in log.trees().items():
        with noting_damage(fleet, damaged):
            _check_extends_last_seal(log, fleet, tree)
            trees[fleet] = tree
    if damaged and not trees:
        raise DamagedFleetError("; ".join(damaged.values()))
    notes = [keys.sign(Head(fleet, tree.size, tree.root())) for fleet, tree in trees.items()]
    with log.transaction():
        for (fleet, tree), note in zip(trees.items(), notes, strict=True):
            log.add_seal(fleet, tree, note)
    return notes


def _check_extends_last_seal(log: SqliteLog, fleet: str, tree: Frontier) -> None:
    query = "SELECT size, frontier FROM seals WHERE fleet = ? ORDER BY size DESC LIMIT 1"
    rebuilt = Frontier(*next(iter(log.select(query, fleet)), ()))
    # Another process may have sealed a later head since `tree` was read.
    head = log.trees()[fleet] if rebuilt.size > tree.size else tree
    for record in log.records(fleet, rebuilt.size, head.size):
        rebuilt.append(leaf_hash(record.body))
    if rebuilt.root() != head.root():
        raise DamagedFleetError(
            f"fleet {fleet} does not match its hashes, so it is not sealed; run `tallystick verify`"
        )
