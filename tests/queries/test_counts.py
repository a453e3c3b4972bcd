"""Silent errors by group, and the difference between two groups."""

from tallystick.queries.counts import Tally, compare, count_groups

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
