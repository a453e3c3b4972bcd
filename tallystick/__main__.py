"""The `tallystick` program: the command line, in a process of its own."""

import gc
import sys


def start() -> int:
    # Starting and bulk writing make many objects and hardly a cycle, so collections can be rare.
    gc.set_threshold(200_000)
    from tallystick.cli.main import main

    code = main()
    gc.freeze()  # Spares the last collection, of a process that is about to end.
    return code


if __name__ == "__main__":
    sys.exit(start())
