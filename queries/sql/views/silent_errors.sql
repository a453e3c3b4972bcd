-- One row is a fleet. `estimate`, `low` and `high` count every delivered run that is wrong, the
-- found included. The interval needs quantiles that SQL lacks: staging.estimates is made in Python.
CREATE VIEW silent_errors AS
SELECT
    fleet,
    delivered,
    judged,
    found,
    estimate,
    low,
    high,
    audited,
    pending,
    unsampled,
    sensitivity,
    canaries_judged,
    canaries_caught
FROM staging.estimates
JOIN staging.fleets USING (fleet)
ORDER BY fleet
