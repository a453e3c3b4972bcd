"""Silent errors by group, and the difference between two groups."""

from tallystick.queries.counts import Tally, count_groups
from tallystick.queries.differences import compare, compare_costs, compare_totals

BY_STRATUM = "SELECT fleet, run, unnest([stratum, 'every']) AS grp FROM audits"


def test_a_group_of_all_a_fleets_runs_has_the_fleets_count(story):
    story.audited("low", 0.05, runs=800, right=39, wrong=1)
    story.audited("top", 0.25, runs=200, right=14, wrong=26, pending=10)
    with story.open() as database:
        groups = count_groups(database, BY_STRATUM)
        [fleet] = database.rows(f"SELECT {', '.join(Tally.__slots__)} FROM silent_errors")
    assert groups["every"] == Tally(**fleet)
    assert (groups["low"].estimate, groups["top"].estimate) == (20, 130)
    difference = compare(groups["top"], groups["low"])
    assert 0.3 < difference.low < difference.estimate == 0.625 < difference.high < 0.9
    assert not difference.within_noise
    assert compare(groups["low"], groups["low"]).within_noise
    assert compare(groups["low"], Tally()) is None


def census(runs, wrong):
    return Tally(runs, runs, wrong, wrong, wrong, wrong, runs)


def test_which_runs_happened_to_come_is_noise_too():
    assert compare(census(3, 1), census(3, 2)).within_noise
    # Newcombe's own example: 56 of 70 against 48 of 80.
    difference = compare(census(70, 56), census(80, 48))
    assert (round(difference.low, 4), round(difference.high, 4)) == (0.0524, 0.3339)


def test_without_audits_a_difference_is_only_bounded():
    difference = compare(Tally(100, estimate=None, high=100, unsampled=100), census(1000, 100))
    assert difference.estimate is None
    assert difference.low < -0.1 and difference.high > 0.9


def test_a_small_change_in_money_is_noise_until_the_runs_are_many():
    def spend(runs, usd):
        return runs, runs * usd, runs * (usd**2 + 0.25)

    for runs, noise in ((10, True), (100_000, False)):
        tally = census(runs, runs // 10)
        costs = compare_costs(tally, spend(runs, 1.02), tally, spend(runs, 1))
        assert (round(costs.estimate, 4), costs.within_noise) == (0.0222, noise)
        assert compare_totals(spend(runs, 1.02)[1:], spend(runs, 1)[1:]).within_noise == noise
    assert compare_costs(census(5, 5), spend(5, 1), census(5, 0), spend(5, 1)) is None
