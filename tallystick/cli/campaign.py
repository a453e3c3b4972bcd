import json
import signal
from pathlib import Path
from typing import Any

from click import argument

from tallystick.cli.common import location, say, show
from tallystick.cli.options import PATH, command, folder_option, format_option, policy_options
from tallystick.render.supervision import campaign_lines


@command(epilog="Exits 0 only if every job is delivered. Run it again to pick up what is left.")
@argument("jobs", type=PATH, metavar="FILE", help="the campaign's jobs, in TOML")
@policy_options()
@folder_option("--into", help="for the jobs' files (default: ./NAME.jobs)")
@format_option()
def main(jobs: Path, into: Path | None, form: str, **policy: Any) -> int:
    from tallystick.supervisor.campaign import Campaign
    from tallystick.supervisor.git import Repository
    from tallystick.supervisor.opening import open_supervisor
    from tallystick.supervisor.plans import load_plan

    plan = load_plan(jobs)
    Repository.containing(Path.cwd())
    with open_supervisor(location(), say, **policy) as options:
        results = Campaign(options, plan, Path.cwd(), into or Path(f"{plan.name}.jobs"), say).run()
    if form == "json":
        print(json.dumps([{"job": job, **result._asdict()} for job, result in results.items()]))
    else:
        show(*campaign_lines(results))
    if options.interruption.signal == signal.SIGINT:
        return 130
    return 0 if all(result.outcome == "delivered" for result in results.values()) else 1
