import argparse
import json
import signal
from pathlib import Path

from tallystick.cli.common import add_format_option
from tallystick.cli.supervising import add_policy_options, open_supervisor, say
from tallystick.render.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 0 only if every job is delivered. Run it again to pick up what is left."
    parser.add_argument("file", type=Path, metavar="FILE", help="the campaign's jobs, in TOML")
    add_policy_options(parser, "put this policy in force")
    parser.add_argument(
        "--into", type=Path, metavar="FOLDER", help="for the jobs' files (default: ./NAME.jobs)"
    )
    add_format_option(parser)


def run(args: argparse.Namespace) -> int:
    from tallystick.supervisor.campaign import Campaign
    from tallystick.supervisor.git import Repository
    from tallystick.supervisor.plans import load_plan

    plan = load_plan(args.file)
    Repository.containing(Path.cwd())
    folder = args.into or Path(f"{plan.name}.jobs")
    with open_supervisor(args, create=True) as options:
        results = Campaign(options, plan, Path.cwd(), folder, say).run()
    if args.format == "json":
        print(json.dumps([{"job": job, **result._asdict()} for job, result in results.items()]))
    else:
        width = max(map(len, results))
        for job, result in results.items():
            print(printable(f"{job:<{width}}  {result.outcome:<11}  {result.reason}"))
    if options.interruption.signal == signal.SIGINT:
        return 130
    return 0 if all(result.outcome == "delivered" for result in results.values()) else 1
