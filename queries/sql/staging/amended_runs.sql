-- One row is a run with a cost that a later entry may have changed, so that its sums in the
-- segments cannot be used.
CREATE TABLE staging.amended_runs AS
SELECT fleet, run FROM staging.rivals
UNION
SELECT fleet, run FROM staging.settlements
