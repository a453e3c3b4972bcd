"""The report's figures in words, the same in the terminal and on the page."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from tallystick.render.text import counted

Row = dict[str, Any]

_SHOWN_SPLITS = 6
_WAITING = {
    "approval": "approval",
    "escalation": "paused run",
    "reservation": "overdue reservation",
}


class Headline(NamedTuple):
    figure: str
    rest: str
    detail: str


class Share(NamedTuple):
    """One line of a split of the spend."""

    name: str
    usd: str
    fraction: float | None
    other: str


def money(usd: float) -> str:
    if usd == 0 or usd >= 0.1:
        return f"${usd:,.2f}"
    return f"${usd:.{1 - math.floor(math.log10(usd))}f}"


def percent(share: float) -> str:
    if 0 < share < 0.01:
        return f"{share:.{-1 - math.floor(math.log10(share))}%}"
    return "over 99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def short(number: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e4, "k")):
        if number >= size * 0.99995:
            return f"{number / (1e3 if letter == 'k' else size):,.1f}{letter}"
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def moment(text: str) -> str:
    return text[:16].replace("T", " ") + " UTC"


def simulation_note(fleet: Row) -> str | None:
    if not fleet["simulated_runs"]:
        return None
    if fleet["simulated_runs"] == fleet["runs"]:
        return "Simulated: no real agent made these runs."
    return f"Partly simulated: {fleet['simulated_runs']:,} of these runs are not real."


def count_text(count: Row) -> str:
    if count["low"] == count["high"]:
        return f"{count['low']:,}"
    if count["estimate"] == 0:
        return f"at most {count['high']:,}"
    return f"about {count['estimate']:,.0f} ({count['low']:,} to {count['high']:,})"


def silent_headline(silent: Row, period: str | None = None, running: int = 0) -> Headline:
    delivered, estimate, low, high = (silent[k] for k in ("delivered", "estimate", "low", "high"))
    of = f"of {counted(delivered, 'delivered run')}"
    if not delivered:
        hint = "Sessions from logs stay open until they are imported with --finished."
        return Headline(
            "Not counted",
            f"because no run has been delivered{' in this period' if period else ''}",
            hint if running else "",
        )
    if estimate is None:
        return Headline(
            "Unknown",
            f"how many {of} are wrong",
            f"No drawn run has been audited, so it could be anything from {low:,} to {high:,}.",
        )
    if low == high:
        verb = "is" if low == 1 else "are"
        counted_all = silent["judged"] == delivered
        detail = (
            "" if counted_all else "This is an estimate, whose 95% interval holds no other number."
        )
        return Headline(f"{low:,}", f"{of} {verb} wrong ({percent(low / delivered)})", detail)
    interval = f"{low:,} to {high:,} ({percent(low / delivered)} to {percent(high / delivered)})"
    if estimate == 0:
        return Headline(
            f"At most {high:,}",
            f"{of} are wrong ({percent(high / delivered)})",
            "None was found; this is the top of the 95% interval.",
        )
    return Headline(
        f"About {estimate:,.0f}",
        f"{of} are wrong ({percent(estimate / delivered)})",
        f"95% interval: {interval}.",
    )


def evidence_text(silent: Row) -> str | None:
    if not silent["judged"]:
        return None
    if silent["low"] == silent["high"] and silent["judged"] == silent["delivered"]:
        return "Every delivered run has a verdict."
    text = f"{silent['found']:,} found in {counted(silent['judged'], 'verdict')}"
    if silent["remaining"] and silent["remaining"] >= 0.5:
        text += f"; about {silent['remaining']:,.0f} not found yet"
    return text + "."


def audit_text(silent: Row) -> str | None:
    """What to do next to learn more."""
    if silent["pending"]:
        return f"{counted(silent['pending'], 'drawn run')} to audit (`tallystick audit review`)"
    if silent["estimate"] is None:
        return (
            "No run is drawn for audit: `tallystick audit certify --below RATE --draw` draws some"
        )
    return None


def runs_text(fleet: Row) -> str:
    counts = dict(fleet["standings"])
    counts["forks or replaced by one"] = counts.pop("forked")
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def of_no_period(what: str, period: str | None) -> str:
    """The label of something that is shown as it stands, whatever period the report is for."""
    return f"{what} (now, not for the period)" if period else what


def waiting_text(fleet: Row, period: str | None) -> str | None:
    parts = [counted(count, _WAITING[kind]) for kind, count in fleet["waiting"].items()]
    waiting = of_no_period("Waiting for a person", period)
    return f"{waiting}: {', '.join(parts)}. See `tallystick inbox`." if parts else None


def cost(row: Row) -> str:
    """A sum of money that never passes for more certain than it is."""
    if row["usd"] is None:
        return "unknown" if row["usd_incomplete"] else "not recorded"
    about = "~" if row["estimated_usd"] is not None else ""
    return about + money(row["usd"]) + ("+" if row["usd_incomplete"] else "")


def cost_notes(spend: Row) -> Iterator[str]:
    if spend["estimated_usd"] is not None:
        yield f"{money(spend['estimated_usd'])} is estimated from a price table (marked ~)."
    if spend["usd_incomplete"]:
        calls = spend["unpriced_calls"]
        what = counted(calls, "model call") if calls else "some usage"
        mark = "" if spend["usd"] is None else " (sums that lack one are marked +)"
        yield f"No cost is known for {what}{mark}."


def spend_headline(spend: Row, period: str | None) -> Headline:
    if spend["usd"] is None:
        if period and not spend["usd_incomplete"]:
            return Headline("", "No cost is recorded in this period", "")
        return Headline("", f"The cost is {cost(spend)}", "")
    about = "" if spend["estimated_usd"] is None else "About "
    rest = "or more " * spend["usd_incomplete"] + ("in this period" if period else "in all")
    return Headline(about + money(spend["usd"]), rest, _per_correct(spend))


def _per_correct(spend: Row) -> str:
    each, low, high = (spend[f"usd_per_correct{end}"] for end in ("", "_low", "_high"))
    if each is None:
        return ""
    text = f"That is {money(each)} for each correct delivery"
    if high is None:
        return f"{text} ({money(low)} or more)."
    return f"{text}." if money(low) == money(high) else f"{text} ({money(low)} to {money(high)})."


def usage(spend: Row) -> Iterator[tuple[str, str]]:
    """What was recorded, and nothing that was not."""
    calls = _present(spend, tool_calls="tool", model_calls="model")
    tokens = _present(
        spend,
        input_tokens="in",
        output_tokens="out",
        cache_read_tokens="read from cache",
        cache_write_tokens="written to cache",
    )
    lines = {
        "calls": ", ".join(f"{count:,} {name}" for count, name in calls),
        "tokens": ", ".join(f"{short(count)} {name}" for count, name in tokens),
        "time": _times(spend),
    }
    return ((label, text) for label, text in lines.items() if text)


def _present(row: Row, **names: str) -> list[tuple[Any, str]]:
    return [(row[key], name) for key, name in names.items() if row[key]]


def _times(row: Row) -> str:
    seconds = row | {"human": row["human_minutes"] and row["human_minutes"] * 60}
    times = _present(seconds, cpu_seconds="CPU", gpu_seconds="GPU", human="human")
    return ", ".join(f"{duration(amount)} {name}" for amount, name in times)


def shares(spend: Row, split: str) -> list[Share]:
    """The largest parts, and the rest in one line. Empty if the split says nothing new."""
    rows: list[Row] = spend[f"by_{split}"]
    if not rows or (len(rows) == 1 and rows[0]["name"] in (None, "work")):
        return []
    if len(rows) > _SHOWN_SPLITS:
        rest = rows[_SHOWN_SPLITS - 1 :]
        rows = [*rows[: _SHOWN_SPLITS - 1], _summed(rest) | {"name": f"{len(rest):,} others"}]
    return [
        Share(
            row["name"] or f"(no {split})",
            cost(row) if row["usd"] is not None or row["usd_incomplete"] else "",
            row["usd"] / spend["usd"] if row["usd"] else None,
            _times(row) if split == "purpose" else "",
        )
        for row in rows
    ]


def _summed(rows: list[Row]) -> Row:
    known = {key: [row[key] for row in rows if row[key] is not None] for key in rows[0]}
    return {key: sum(values) if values else None for key, values in known.items() if key != "name"}


def budget_texts(budget: Row) -> tuple[str, str, str]:
    """What is capped, how much of it is spent, and the outlook."""
    show = money if budget["resource"] == "usd" else short
    owner = "fleet" if budget["scope"] == "fleet" else budget["agent"] or "each agent"
    spent = "nothing" if budget["spent"] is None else show(budget["spent"])
    outlook = [f"{show(budget['per_hour'])} an hour"] if budget["per_hour"] else []
    if budget["spent"] and not budget["remaining"]:
        outlook = ["used up"]
    elif budget["runs_out_at"]:
        outlook.append(f"runs out about {moment(budget['runs_out_at'])}")
    if budget["period_end"] and not (budget["remaining"] and budget["runs_out_at"]):
        outlook.append(f"the {budget['period']} ends {moment(budget['period_end'])}")
    what = f"{owner} {budget['resource']}" + (
        f" per {budget['period']}" if budget["period"] else ""
    )
    return what, f"{spent} of {show(budget['cap'])}", "; ".join(outlook)


def budget_share(budget: Row) -> float:
    spent = budget["spent"] or 0
    return float(min(1, spent / budget["cap"]) if budget["cap"] else spent > 0)


def judge_text(judge: Row) -> str:
    """What a judge has done and cost, and what audits show it to be worth."""
    done = [counted(judge["opinions"], "opinion")]
    if judge["failures"]:
        done.append(counted(judge["failures"], "failure"))
    if judge["usd"] is not None:
        done.append(cost(judge | {"estimated_usd": judge["usd_estimated"] or None}))
    rates = [
        f"{verb} {percent(judge[rate])} of {runs} runs ({judge[hits]:,} of {judge[all_]:,} judged)"
        for verb, runs, rate, hits, all_ in (
            ("caught", "wrong", "catch_rate", "caught", "wrong"),
            ("accused", "right", "false_accusation_rate", "accused", "sound"),
        )
        if judge[rate] is not None
    ]
    ranking = [] if judge["auroc"] is None else [f"AUROC {judge['auroc']:.2f}"]
    return "; ".join([", ".join(done), ", ".join(rates) or "no audit has tested it", *ranking])


def standing(run: Row) -> str:
    now = str(run["outcome"] or run["state"])
    return f"was high, {now}" if run["peak_band"] == "high" != run["band"] else now
