"""The options that `run`, `campaign` and `bisect` share."""

import argparse
import contextlib
import gc
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tallystick.render.text import printable
from tallystick.streams.client.envelope import user_name

if TYPE_CHECKING:
    from tallystick.supervisor.runs import SupervisorOptions

_WRITER = "tallystick.streams.writer"


def name(text: str) -> str:
    """An argument that becomes the name of a fleet, a run or an agent."""
    if not (0 < len(text) <= 400 and text.isprintable()):
        raise argparse.ArgumentTypeError("a name has 1 to 400 printable characters")
    return text


def add_policy_options(parser: argparse.ArgumentParser, about: str) -> None:
    parser.add_argument(
        "--fleet", type=name, default="default", help="the run's fleet (default: default)"
    )
    parser.add_argument("--policy", type=Path, metavar="FILE", help=about)
    parser.add_argument(
        "--trust",
        action="store_true",
        help="accept the commands in the ledger's policy, or a policy file that a job changed",
    )


def say(text: str) -> None:
    """In one write, since threads share the stream. A closed terminal must not end the run."""
    with contextlib.suppress(OSError):
        sys.stderr.write(f"tallystick: {printable(text)}\n")
        sys.stderr.flush()


def _load_writer() -> None:
    """The collector would walk River and SciPy many times as they load, and again at exit."""
    if _WRITER not in sys.modules:
        gc.disable()
        importlib.import_module(_WRITER)
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def open_supervisor(
    args: argparse.Namespace, *, create: bool, only: str | None = None
) -> Iterator["SupervisorOptions"]:
    """`only` is a command that stands in for all the commands of the policy."""
    from tallystick.cli.newness import recording
    from tallystick.governor.policy.supervision import SuiteSettings
    from tallystick.streams.client.connect import connect, resolve_location
    from tallystick.streams.policy_file import load_policy
    from tallystick.supervisor.found_policy import found_policy, policy_file
    from tallystick.supervisor.git import Repository
    from tallystick.supervisor.policies import accept_commands, guarding, policy_in_force
    from tallystick.supervisor.runs import SupervisorOptions, catching_signals

    given = load_policy(args.policy) if args.policy else None
    location = resolve_location(args.ledger)
    root, file, sets = Repository.containing(Path.cwd()).root, args.policy, given is not None
    with contextlib.ExitStack() as stack:
        if given is not None and only is None:
            if args.policy.resolve().is_relative_to(root):
                stack.enter_context(guarding(args.policy, given, trust=args.trust))
            accept_commands(given, str(args.policy), trust=True)
        if create:
            opening = recording(args, say, has_policy=sets or bool(policy_file(root)))
            connection, note_fleet = stack.enter_context(opening)
            note_fleet(args.fleet)
        else:
            connection = stack.enter_context(contextlib.closing(connect(location)))
        policy = given or policy_in_force(connection, args.fleet)
        if create and given is None:
            local = connection.folder is not None
            finding = found_policy(root, policy, say, local=local, trust=args.trust)
            file, policy, sets = stack.enter_context(finding) or (None, policy, False)
        if only is not None:
            policy = policy.model_copy(update={"suites": {"check": SuiteSettings(command=only)}})
        elif file is None:
            accept_commands(policy, f"the policy of fleet {args.fleet}", trust=args.trust)
        if connection.folder:
            _load_writer()
        options = SupervisorOptions(
            connection, location, args.fleet, user_name(), policy, sets, file
        )
        with catching_signals(options.interruption):
            yield options
