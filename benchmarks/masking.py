"""What scrubbing masks in real logs, for a person to judge: `python -m benchmarks.masking LOGS`."""

import sys
from collections import Counter

from tallystick.importers.collect import read_runs
from tallystick.ledger.events import CONTENT_FIELDS
from tallystick.ledger.scrub import MASK, scrub


def main(paths: list[str]) -> None:
    values: Counter[str] = Counter()

    def note(secret: str) -> str:
        values[secret] += 1
        return MASK

    events = in_content = in_names = 0
    for event in (event for path in paths for run in read_runs(path) for event in run):
        content = {name: event.pop(name) for name in CONTENT_FIELDS[event["type"]] & event.keys()}
        events += 1
        in_content += scrub(content, mask=note) != content
        in_names += any(scrub(value, mask=note) != value for value in event.values())
    for value, count in values.most_common():
        print(f"{count:6} {value[:80]!r}")
    print(f"{events:,} events: {in_content:,} masked in content, {in_names:,} in names")


if __name__ == "__main__":
    main(sys.argv[1:])
