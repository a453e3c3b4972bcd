"""Takes a redaction to the supervisor's copies: checkpoints, logs, events files and worktrees."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import TallystickError, UsageError
from tallystick.ledger.files import write_durably
from tallystick.ledger.scrub import MASK
from tallystick.streams.client.connect import connect, folder_of
from tallystick.streams.redaction import Outcome, Redaction
from tallystick.supervisor.context import refs_of
from tallystick.supervisor.git import Repository
from tallystick.supervisor.purge import Purge
from tallystick.supervisor.recorder import OWN_PREFIX
from tallystick.supervisor.state import SupervisorState, slug
from tallystick.supervisor.store import REFS, Store
from tallystick.supervisor.workplaces import Workplace
from tallystick.supervisor.worktrees import linked_worktrees, remove_worktrees

_FORK = re.compile(r"/fork-\d+$")


def erase_from_runs(redaction: Redaction) -> Outcome:
    """Erases what the ledger's supervised runs left, in each repository where they worked."""
    outcome = Outcome()
    by_repository: dict[Path, dict[str, Workplace]] = {}
    for (fleet, run), commit in _supervised_runs(redaction).items():
        noted = Workplace.recall(commit)
        there = noted is not None and noted.git_dir.is_dir()
        if place := noted if there else _search(redaction.location, run, commit):
            by_repository.setdefault(place.git_dir, {})[run] = place
        elif noted is None or redaction.runs is None:  # An old run's repository may well be gone.
            where = f"{noted.git_dir}, which is gone" if noted else "a repository not known here"
            outcome.left.append(
                f"run {run} of fleet {fleet} kept checkpoints and logs in {where}; "
                "if that repository still exists, run this command again inside it"
            )
    for git_dir, runs in by_repository.items():
        try:
            _Copies(Repository(git_dir, git_dir, git_dir), runs, redaction, outcome).erase()
        except (TallystickError, OSError) as error:
            outcome.left.append(f"the checkpoints and logs in {git_dir} were not erased: {error}")
    return outcome


def _supervised_runs(redaction: Redaction) -> dict[tuple[str, str], str]:
    """The first commit of each supervised run that the redaction touches, by fleet and run."""
    bases: dict[tuple[str, str], str] = {}
    with closing(connect(redaction.location)) as ledger:
        log = ledger.reader()
        for fleet in [head.fleet for head in log.heads() if redaction.fleet in (None, head.fleet)]:
            named = [
                Entry.decode(r.body).run for event in redaction.ids if (r := log.find(fleet, event))
            ]
            named += [redaction.run] if redaction.run else []
            if redaction.ids and not named:
                continue
            for record in log.records(fleet):
                if b'"checkpoint.taken"' not in record.body:
                    continue
                entry = Entry.decode(record.body)
                run, own = entry.run or "", (entry.id or "").startswith(OWN_PREFIX)
                touched = not named or any(f"{name}/".startswith(f"{run}/") for name in named)
                touched &= redaction.runs is None or (fleet, run) in redaction.runs
                if own and touched and "ref" in entry.data and not _FORK.search(run):
                    bases.setdefault((fleet, run), entry.data["ref"])
    return bases


def _search(location: str, run: str, commit: str) -> Workplace | None:
    """Looks for a run that left no note of its place: in this folder, and around the ledger."""
    ledger = folder_of(location)
    for folder in [Path.cwd(), *([ledger.parent] if ledger else [])]:
        with suppress(UsageError):
            repository = Repository.containing(folder)
            if repository.find(f"{commit}^{{commit}}"):
                jobs = [
                    tree
                    for tree in linked_worktrees(repository)
                    if any(
                        run == f"{campaign.name}.{tree.parent.name}"
                        for campaign in tree.parent.parent.glob(".campaign/*")
                    )
                ]
                place = Workplace(git_dir=repository.common_dir, tree=[*jobs, repository.root][0])
                place.remember(commit)
                return place
    return None


class _Copies:
    """What some runs left in one repository."""

    def __init__(
        self,
        repository: Repository,
        runs: dict[str, Workplace],
        redaction: Redaction,
        outcome: Outcome,
    ) -> None:
        self._repository, self._runs, self._outcome = repository, runs, outcome
        self._store, self._text = Store(repository), redaction.text
        self._whole_runs = redaction.text is None and (
            redaction.run in runs or redaction.runs is not None
        )
        self._jobs = [
            place.tree.parent
            for place in runs.values()
            if (place.tree.parent.parent / ".campaign").is_dir()
        ]
        self._states = {
            folder: state
            for git_dir in (repository.common_dir, *linked_worktrees(repository).values())
            for folder, state in SupervisorState.all_in(git_dir / "tallystick" / "runs").items()
            if state.run in runs
        }

    def _mask(self, content: bytes) -> bytes:
        """Without a text to look for, nothing is kept."""
        if self._text is None:
            return b""
        forms = [json.dumps(self._text, ensure_ascii=flag)[1:-1] for flag in (True, False)]
        for form in (self._text, self._text.replace("\n", "\r\n"), *forms):
            content = content.replace(form.encode(errors="surrogateescape"), MASK.encode())
        return content

    def erase(self) -> None:
        with ExitStack() as stack:
            idle = stack.enter_context(self._store.alone())
            for folder, state in self._states.items():
                idle &= state.claim(folder)
                stack.callback(state.release)
            files = [file for file in self._files() if self._holds(file)]
            purge, refs = None, self._refs()
            if self._text is not None or self._whole_runs:
                purge = Purge(self._store, refs)
                found = bool(refs) if self._whole_runs else purge.find(self._mask)
                purge = purge if found else None
            if not idle:
                places = [*map(str, files), *[f"the checkpoints in {self._git_dir}"] * bool(purge)]
                self._outcome.left += [
                    f"{place}: not erased while a run is supervised there; stop it and try again"
                    for place in places
                ]
                return
            for file in files:
                write_durably(file, self._mask(file.read_bytes()), mode=file.stat().st_mode & 0o700)
                self._outcome.erased.append(f"erased the copy in {file}")
            moved = self._purge(purge) if purge else {}
            self._update_records(moved)

    @property
    def _git_dir(self) -> Path:
        return self._repository.common_dir

    def _holds(self, file: Path) -> bool:
        if file.is_symlink() or not file.is_file():
            return False
        content = file.read_bytes()
        return self._mask(content) != content

    def _files(self) -> Iterator[Path]:
        """Logs and events files; and the copies of the tree, unless only events are erased."""
        ours = self._repository.state_folder
        if self._text is not None:
            yield from ours.glob("dependencies/*")
        for run in self._runs:
            yield from ours.glob(f"logs/{slug(run)}.fork-*.log")
            if self._text is not None or self._whole_runs:
                yield from ours.glob(f"replaced/{slug(run)}/**/*")
        for folder, state in self._states.items():
            yield from folder.glob("*.jsonl")
            yield from folder.glob("findings.txt")
            yield from state.scratch.glob("*.log")
            if self._text is not None:
                yield from folder.glob("*.outputs/**/*")
                yield from _without_git(state.scratch.glob("*/**/*"))
        for job in self._jobs:
            yield from (job / "job.log", *job.glob("job*.sh"))
            if self._text is not None:
                yield from _without_git(job.glob("tree/**/*"))

    def _refs(self) -> dict[str, str]:
        prefixes = [f"{refs_of(run)}/" for run in self._runs]
        if self._text is not None:
            campaigns = [name for job in self._jobs for name in job.parent.glob(".campaign/*")]
            prefixes += [f"{refs_of(campaign.name)}/base-" for campaign in campaigns]
        refs = {f"{REFS}/{name}": commit for name, commit in self._repository.refs(REFS).items()}
        return {ref: commit for ref, commit in refs.items() if ref.startswith(tuple(prefixes))}

    def _purge(self, purge: Purge) -> dict[str, str]:
        erased, left = self._outcome.erased, self._outcome.left
        if self._whole_runs:
            if not purge.delete():
                left.append(
                    f"your own history in {self._git_dir} goes through the run's checkpoints"
                )
            erased.append(f"deleted the run's checkpoints in {self._git_dir}")
            return {}
        moved = purge.rewrite()
        erased.append(f"erased the text from the checkpoints in {self._git_dir}")
        left += [
            f"your own commits or index in {self._git_dir} hold the text, in {path}"
            for path in purge.in_history
        ]
        return moved

    def _update_records(self, moved: dict[str, str]) -> None:
        """Mends what an unfinished run or a campaign is picked up from."""

        def mask(text: str) -> str:
            return self._mask(text.encode(errors="replace")).decode(errors="replace")

        for state in self._states.values():
            if self._whole_runs:
                remove_worktrees(self._repository, state.scratch)
                state.forget()
                continue
            state.crash = state.crash and (state.crash[0], mask(state.crash[1]))
            for branch in state.branches.values():
                branch.commit = branch.commit and moved.get(branch.commit, branch.commit)
            state.save()
            for ending in state.scratch.glob("*.json"):
                _edit_json(ending, "log", mask, moved)
        for job in self._jobs:
            for record in job.parent.glob(f".campaign/*/{job.name}.json"):
                _edit_json(record, "reason", mask, moved)
            for base in job.parent.glob(".campaign/*/base"):
                write_durably(base, moved.get(old := base.read_text(), old).encode(), mode=0o600)
            if self._whole_runs and (job / "tree").exists():
                self._outcome.left.append(
                    f"{job / 'tree'} holds the job's files; remove it with `git worktree remove "
                    "--force`, and run this command again"
                )


def _without_git(paths: Iterator[Path]) -> Iterator[Path]:
    return (path for path in paths if ".git" not in path.parts)


def _edit_json(file: Path, key: str, mask: Callable[[str], str], moved: dict[str, str]) -> None:
    record = json.loads(file.read_bytes())
    record[key] = mask(record[key])
    if record.get("commit") in moved:
        record["commit"] = moved[record["commit"]]
    write_durably(file, json.dumps(record).encode(), mode=0o600)
