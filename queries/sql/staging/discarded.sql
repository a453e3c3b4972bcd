-- One row is a branch that a round of forks left behind, and that nobody adopted afterwards.
CREATE TABLE staging.discarded AS
SELECT fleet, unnest(branches) AS run FROM segments.milestones WHERE type = 'forks.resolved'
EXCEPT
SELECT fleet, branch FROM segments.milestones WHERE type = 'forks.resolved' OR kind = 'adopt'
