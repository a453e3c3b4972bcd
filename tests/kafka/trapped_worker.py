"""The real worker, which signals itself at a chosen step of a commit that has entries.

The first argument is a file. Once it says, for example, `before-commit SIGKILL`, the trap is set.
The write path also fails on any event of the run `poison`, as a fault in it would.
Its session is short, so that its death is noticed sooner.
"""

import os
import signal
import sys
from pathlib import Path

from kafka.producer.transaction_manager import TransactionManager

from tallystick.cli.main import main
from tallystick.streams import writer
from tallystick.streams.kafka import group, partition

TRAP = Path(sys.argv[1])


def spring(step):
    words = TRAP.read_text().split() if TRAP.exists() else []
    if words[:1] == [step]:
        TRAP.unlink()
        os.kill(os.getpid(), signal.Signals[words[1]])


def before(owner, name, hook):
    original = getattr(owner, name)

    def hooked(*arguments):
        hook(*arguments)
        return original(*arguments)

    setattr(owner, name, hooked)


def has_entries(manager):
    return any(p.topic.endswith(".entries") for p in manager._partitions_in_transaction)


before(
    TransactionManager,
    "send_offsets_to_transaction",
    lambda manager, *_: has_entries(manager) and spring("before-offsets"),
)
before(
    TransactionManager,
    "begin_commit",
    lambda manager: has_entries(manager) and spring("before-commit"),
)
before(
    partition.Partition,
    "_save_positions",
    lambda _, reached: any(t.endswith(".entries") for t in reached) and spring("after-commit"),
)
before(writer, "sequence_event", lambda _, event, *rest: event.run == "poison" and 1 / 0)
group.SESSION_SECONDS = 3
sys.exit(main(sys.argv[2:]))
