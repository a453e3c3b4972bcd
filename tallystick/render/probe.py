"""A behaviour probe's report, for a terminal."""

import textwrap

from tallystick.probes.behaviour.report import Difference, Report
from tallystick.render.text import counted, printable


def describe_difference(difference: Difference) -> str:
    body = f"{difference.call}\nbefore: {difference.before}\nafter:  {difference.after}"
    return printable(f"{difference.function}\n{textwrap.indent(body, '    ')}")


def _headline(report: Report, base: str) -> str:
    if report.verdict == "different":
        return f"Behaviour differs from {base}."
    if report.verdict == "failed":
        return "The probe could not run, so nothing is known."
    if report.verdict == "incomplete":
        return f"No difference from {base} was found, but some changed code was not compared."
    if report.inputs:
        return f"No difference from {base} was found, and every changed line ran."
    if report.equivalent:
        return f"The edited functions compile to the same instructions as in {base}."
    return f"No Python function differs from {base}."


def describe(report: Report, base: str) -> str:
    api = [
        f"{one.change} {one.path}:{' -> '.join(filter(None, (one.before, one.after)))}"
        for one in report.api_changes
    ]
    unreached = [f"{name}: {why}" for name, why in report.unreached_reasons.items()]
    unreached += [
        f"{name}: line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"
        for name, lines in report.unreached_lines.items()
    ]
    sections = {
        "Differences on input that the old code rejected or its hints rule out": [
            *map(describe_difference, report.rejected_input)
        ],
        "Differences in private code that no caller showed": [
            *map(describe_difference, report.private)
        ],
        "Changes to the public API": api,
        "Not reached": unreached,
        "Problems": report.problems,
        "Changed files that are not Python source": report.not_compared,
    }
    parts = [_headline(report, base), *map(describe_difference, report.differences)]
    for title, lines in sections.items():
        if lines:
            parts.append(f"{title}:\n" + textwrap.indent("\n".join(lines), "  "))
    if report.inputs:
        parts.append(
            f"{counted(len(report.changed), 'changed function')}, "
            f"{counted(report.tests, 'test')} recorded, {counted(report.inputs, 'input')} "
            f"in {report.search_seconds:.1f} s."
        )
    return printable("\n\n".join(parts))
