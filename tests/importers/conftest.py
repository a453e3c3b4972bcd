from itertools import permutations

import pytest

from tests.importers.logs import write


@pytest.fixture
def count(cli, tmp_path):
    """Imports the logs one by one in every order, and all at once. All must agree, run by run."""

    def count(*logs, columns="model_calls, input_tokens"):
        paths = [write(tmp_path / f"{n}.jsonl", log) for n, log in enumerate(logs)]
        cli("import", *paths, "--fleet", "together")
        for number, order in enumerate(permutations(paths)):
            for path in order:
                cli("import", path, "--fleet", number)
        fleets = {}
        for row in cli.sql(f"select fleet, run, {columns} from runs"):
            fleet, name, *values = row.values()
            fleets.setdefault(fleet, {})[name] = tuple(values)
        assert all(runs == fleets["together"] for runs in fleets.values()), fleets
        return fleets["together"]

    return count
