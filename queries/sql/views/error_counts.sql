-- One row is a kind of error in a fleet, such as drift or catastrophe: those caught before
-- delivery against those known to have escaped. `silent_errors` estimates the escaped not yet known.
CREATE VIEW error_counts AS
SELECT
    fleet,
    kind,
    count(*) FILTER (NOT faults.escaped) AS caught,
    count(*) FILTER (faults.escaped) AS escaped,
    count(*) FILTER (faults.escaped AND peak_band = 'low') AS escaped_unsignalled
FROM staging.faults
GROUP BY fleet, kind
