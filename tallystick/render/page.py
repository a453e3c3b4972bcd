"""The report as one HTML file that loads nothing and runs nothing."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from tallystick.render import wording
from tallystick.render.plots import plots
from tallystick.render.text import counted, printable
from tallystick.render.trends import describe, fleet_table
from tallystick.render.wording import Row


def templates() -> Environment:
    """Every page escapes users' text, and can include the style sheet that lies here."""
    return Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_page(report: Row) -> str:
    """The page of a report, or of a summary."""
    environment = templates()
    environment.filters |= {"prose": _prose, "width": _width, "number": "{:,}".format}
    helpers = {"words": wording, "counted": counted, "plots": plots, "describe": describe}
    template = environment.get_template("summary.html" if "overall" in report else "page.html")
    page = template.render(report, report=report, fleet_table=fleet_table, **helpers)
    return printable(page) + "\n"


def _prose(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _width(share: float) -> str:
    return f"{share:.2%}"
