"""One command, its reference, and the verdict on another run of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from tallystick.probes.golden.clock import Clock
from tallystick.probes.golden.observation import Observation
from tallystick.probes.golden.template import Line, Template, Tolerance

_MOST_BASE_RUNS = 6
_SHOWN_LINES, _SHOWN_CHARACTERS = 5, 200
_NOT_RUN = (None, 126, 127)
_Content = str | bytes | None


@dataclass(frozen=True, slots=True)
class Difference:
    command: str
    place: str
    """The exit status, a stream or a file, with the line where there is one."""
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.command}: {self.place}\n  before: {self.before}\n  after:  {self.after}"


@dataclass(slots=True)
class Result:
    differences: list[Difference] = field(default_factory=list)
    """The first few in each place."""
    margin: float = 0.0
    """The largest error of any number, over its tolerance."""
    left_out: list[str] = field(default_factory=list)
    """What was not compared, because it varies at the base."""
    unchecked: str | None = None
    """Why finding no difference shows nothing, if that is so."""

    @property
    def same(self) -> bool:
        return not self.differences and not self.unchecked


class GoldenCase:
    """Keep one for as long as the base stays the same: it runs the base only when it must."""

    def __init__(
        self, command: str, at_base: Callable[[], Observation], tolerance: Tolerance | None = None
    ) -> None:
        """`at_base` runs the command on a clean copy of the base."""
        self.command, self._at_base, self._tolerance = command, at_base, tolerance or Tolerance()
        self._runs: list[Observation] = []

    def check(self, new: Observation) -> Result:
        """A difference is believed once a later run of the base has kept to the reference too."""
        if not self._runs:
            self._runs = [self._at_base(), self._at_base()]
        result = self._compare(new)
        if result.differences:
            self._runs = [*self._runs[: _MOST_BASE_RUNS - 1], self._at_base()]
            result = self._compare(new)
        return result

    def _compare(self, new: Observation) -> Result:
        first, result = self._runs[0], Result()
        codes = {run.code for run in self._runs}
        if codes.intersection(_NOT_RUN):
            return Result(
                unchecked=f"it does not run to its end at the base ({_status(first.code)})"
            )
        if new.code not in codes:
            self._differ(result, "exit status", _status(first.code), _status(new.code))
        clock, pinned = Clock(first.started, first.ended), False
        for place, before, after in self._places(new, clock, result):
            texts = [content for content in before if isinstance(content, str)]
            if len(texts) == len(before) and isinstance(after, str):
                pinned |= self._compare_text(
                    result, place, Template(texts, clock, self._tolerance), after
                )
            elif len(set(before)) > 1 and type(after) in map(type, before):
                result.left_out.append(f"{place}: all of it")
            elif after != before[0]:
                self._differ(result, place, _described(before[0]), _described(after))
            else:
                pinned = True
        if not pinned and result.left_out:
            result.unchecked = "all of its output varies between runs of the base"
        elif not pinned:
            result.unchecked = "it prints nothing and writes no file at the base"
        elif len(codes) > 1:
            result.left_out.append("exit status")
        return result

    def _compare_text(self, result: Result, place: str, template: Template, after: str) -> bool:
        mismatches, margin = template.compare(after)
        result.margin = max(result.margin, margin)
        result.left_out += [f"{place}: the order of the lines"] * template.unordered
        varying = list(dict.fromkeys(template.left_out))[:_SHOWN_LINES]
        result.left_out += [f"{place}: {line[:_SHOWN_CHARACTERS]}" for line in varying]
        for mismatch in mismatches[:_SHOWN_LINES]:
            where = f"{place}, line {mismatch.line}" if mismatch.line else place
            self._differ(result, where, *_excerpts(mismatch.before, mismatch.after))
        return template.pins_something

    def _places(
        self, new: Observation, clock: Clock, result: Result
    ) -> Iterator[tuple[str, list[_Content], _Content]]:
        """Each stream and file, with what every run of the base and the new run put there."""
        for stream, text in new.streams.items():
            yield stream, [run.streams[stream] for run in self._runs], text
        first, *others = self._runs
        unclaimed = [dict(run.files) for run in (*others, new)]
        shared = [path for path in first.files if all(path in files for files in unclaimed)]
        for path in shared:
            *before, after = (files.pop(path) for files in unclaimed)
            yield path, [first.files[path], *before], after
        # A file's name can hold a date or a process id.
        for path in sorted(first.files.keys() - set(shared)):
            name, before = Line(path, list(clock.spans(path))), [first.files[path]]
            for files in unclaimed[:-1]:
                kin = [p for p in files if _kind(p) == _kind(path) and p not in first.files]
                if twin := path if path in files else min(kin, default=None):
                    name.learn(twin, self._tolerance)
                    before.append(files.pop(twin))
            fitting = [p for p in unclaimed[-1] if name.margin(p, self._tolerance) == 0]
            if len(before) < len(self._runs):
                result.left_out.append(f"{path}: not every run writes it")
                for found in fitting:
                    del unclaimed[-1][found]
            elif fitting:
                yield min(fitting), before, unclaimed[-1].pop(min(fitting))
            else:
                self._differ(result, path, _described(before[0]), "untouched")
        for path, content in unclaimed[-1].items():
            if not any(path in run.files for run in others):
                self._differ(result, path, "untouched", _described(content))

    def _differ(self, result: Result, place: str, before: str, after: str) -> None:
        result.differences.append(Difference(self.command, place, before, after))


def _kind(path: str) -> tuple[int, str]:
    return path.count("/"), path.rpartition(".")[2] if "." in path else ""


def _status(code: int | None) -> str:
    return "stopped at its time limit" if code is None else f"exit status {code}"


def _described(content: _Content) -> str:
    if isinstance(content, bytes):
        return f"written, with SHA-256 {content.hex()[:12]}"
    return "removed" if content is None else f"written: {content[:_SHOWN_CHARACTERS]!r}"


def _excerpts(before: str | None, after: str | None) -> tuple[str, str]:
    """Of long lines, the stretch around the first character that differs."""
    pairs = enumerate(zip_longest(before or "", after or ""))
    start = max(0, next((at for at, (a, b) in pairs if a != b), 0) - _SHOWN_CHARACTERS // 2)

    def excerpt(line: str | None) -> str:
        if line is None:
            return "(no such line)"
        end = start + _SHOWN_CHARACTERS
        return "…" * bool(start) + line[start:end] + "…" * (len(line) > end) or "(an empty line)"

    return excerpt(before), excerpt(after)
