"""A certificate of an error rate, or what is missing for one, in words."""

from collections.abc import Iterator

from tallystick.queries.certificate import Certificate
from tallystick.render.text import counted, percent_up


def describe_certificate(result: Certificate, *, drew: bool) -> str:
    limit = f"{result.below * 100:.10g}%"
    runs = f"its {counted(result.delivered, 'delivered run')}"
    if result.certified:
        verdict = f"certified. Under {limit} of {runs} are wrong, with 95% confidence."
    elif result.outlook == "refuted":
        verdict = f"not certified. By the count, {limit} or more of {runs} are wrong."
    else:
        verdict = f"not certified. It is not yet shown that under {limit} of {runs} are wrong."
    return "\n  ".join([f"{result.fleet}: {verdict}", *_details(result, drew)])


def _details(result: Certificate, drew: bool) -> Iterator[str]:
    yield (
        f"At most {result.at_most:,} ({percent_up(result.rate_at_most)}), from "
        f"{counted(result.audited, 'audit')} and {counted(result.found, 'known error')}. "
        "This bound holds however often you ask."
    )
    if result.sensitivity < 1:
        yield f"It takes an audit to catch {result.sensitivity:.0%} of errors."
    if result.passed_over and not result.certified:
        yield (
            "The queue was not taken in its order. The audits that were picked show little, since "
            f"the errors may be among those passed over ({result.passed_over:,} or more)."
        )
    if result.outlook == "unreachable":
        yield (
            "Auditing every run would not be enough"
            + (
                ": audits may miss too many. More canaries can show that they miss fewer "
                "(`tallystick audit plant`)."
                if result.sensitivity < 1
                else "."
            )
        )
    if not result.more_audits:
        return
    more = f"About {counted(result.more_audits, 'more audit')}"
    if result.outlook == "above":
        rate = (result.estimate or 0) / result.delivered
        yield f"The estimate, {rate:.1%}, is not under the limit. {more} would test that."
    elif result.estimate:
        yield f"{more} would settle it, if errors turn up as they have so far."
    else:
        yield f"{more} would settle it, if none finds an error."
    if result.to_draw and not drew:
        yield f"The queue holds too few: add --draw to draw the next {result.to_draw:,}."
    else:
        drawn = f"Drew {counted(result.to_draw, 'more run')}. " if result.to_draw else ""
        yield f"{drawn}Take the queue in its order (`tallystick audit review`)."
