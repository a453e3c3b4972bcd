"""`tallystick report`: risk, spend and silent errors."""

import argparse
import json

from tallystick.cli.common import add_format_option, queried


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fleet", help="only this fleet (default: all)")
    add_format_option(parser, "html")


def run(args: argparse.Namespace) -> int:
    from tallystick.render.report import build_report

    with queried(args, by_fleet=True) as database:
        report = build_report(database, args.fleet)
        if args.format == "json":
            print(json.dumps(report, indent=2))
        elif args.format == "html":
            from tallystick.render.page import render_page

            # As character references, the page reads the same whatever the output's encoding.
            print(render_page(report).encode("ascii", "xmlcharrefreplace").decode(), end="")
        else:
            from tallystick.render.terminal import print_report

            print_report(report)
    return 0
