"""Opens the ledger and settles the policy that a supervisor works by."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tallystick.governor.policy.supervision import SuiteSettings
from tallystick.streams.client.connect import connect, folder_of
from tallystick.streams.client.envelope import user_name
from tallystick.streams.client.recording import open_for_write
from tallystick.streams.policy_file import load_policy
from tallystick.supervisor.found_policy import found_policy, policy_file
from tallystick.supervisor.git import Repository
from tallystick.supervisor.ledger_guard import guarding_ledger
from tallystick.supervisor.policies import accept_commands, guarding, policy_in_force
from tallystick.supervisor.runs import SupervisorOptions, catching_signals


@contextmanager
def open_supervisor(
    location: str,
    say: Callable[[str], None],
    *,
    fleet: str,
    file: Path | None,
    trust: bool,
    create: bool = True,
    only: str | None = None,
) -> Iterator[SupervisorOptions]:
    """`only` is a command that stands in for all the commands of the policy."""
    given = load_policy(file) if file else None
    repository = Repository.containing(Path.cwd())
    root, sets = repository.root, given is not None
    with ExitStack() as stack:
        if file and given and only is None:
            if file.resolve().is_relative_to(root):
                stack.enter_context(guarding(file, given, trust=trust))
            accept_commands(given, str(file), trust=True)
        if create:
            opening = open_for_write(location, say, has_policy=sets or bool(policy_file(root)))
            connection, note_fleet = stack.enter_context(opening)
            note_fleet(fleet)
        else:
            connection = stack.enter_context(closing(connect(location)))
        if folder := folder_of(location):
            stack.enter_context(guarding_ledger(repository, folder, say))
        policy = given or policy_in_force(connection, fleet)
        if create and given is None:
            local = connection.folder is not None
            finding = found_policy(root, policy, say, local=local, trust=trust)
            file, policy, sets = stack.enter_context(finding) or (None, policy, False)
        if only is not None:
            policy = policy.model_copy(update={"suites": {"check": SuiteSettings(command=only)}})
        elif file is None:
            accept_commands(policy, f"the policy of fleet {fleet}", trust=trust)
        options = SupervisorOptions(connection, location, fleet, user_name(), policy, sets, file)
        with catching_signals(options.interruption):
            yield options
