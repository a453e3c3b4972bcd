import shlex
from pathlib import Path

from click import argument

from tallystick.cli.common import show
from tallystick.cli.options import PATH, command


@command()
@argument("file", type=PATH, default="policy.toml", metavar="[FILE]", help="default: policy.toml")
def main(file: Path) -> None:
    from tallystick.probes.discovery import discover
    from tallystick.probes.starter import has_checks, protected_paths, write_starter
    from tallystick.render.project import project_lines
    from tallystick.streams.policy_file import load_policy
    from tallystick.supervisor.found_policy import remember

    project, name = discover(Path.cwd()), shlex.quote(str(file))
    write_starter(file, project)
    if project:
        remember(project.root, file, load_policy(file))
        show(*project_lines(project, protected_paths(project, file)))
    if project and has_checks(project):
        show(f"Wrote {name}. Next, with --refactor if behaviour must not change:")
        show("  tallystick run --refactor -- YOUR-AGENT")
    else:
        show(f"Wrote {name}. Edit it, then:")
        show(f"  tallystick policy check {name}", f"  tallystick policy set {name}")
