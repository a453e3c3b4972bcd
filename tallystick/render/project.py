"""What `init` found in a project, as lines for a terminal."""

from tallystick.probes.discovery import Project


def project_lines(project: Project, protected: list[str]) -> list[str]:
    lines = []
    for name, suite in project.suites.items():
        where = f" in {suite.folder}/" if suite.folder else ""
        lines += [f"Found {suite.runner}{where}, as the suite {name}:", f"  {suite.command}"]
    if project.suites:
        lines += ["Protected, so that checks use them as they were:", f"  {' '.join(protected)}"]
        lines.append("Test integrity is on: a test that is skipped or weakened holds a delivery.")
    elif project.python:
        lines.append("Found no tests.")
    else:
        lines.append("Found no tests, so no run is checked until you name a suite.")
    if project.python:
        lines.append("The probe is on: it runs old and new Python code on inputs that no test has.")
    if project.unchecked:
        lines += ["Unchecked:", *(f"  {note}" for note in project.unchecked)]
    return lines
