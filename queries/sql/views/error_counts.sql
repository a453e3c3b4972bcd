-- One row is a kind of error in a fleet, such as drift or catastrophe: those caught before
-- delivery against those known to have escaped. `silent_errors` estimates the escaped not yet known.
CREATE VIEW error_counts AS
SELECT fleet, kind, unnest(staging.fault_counts(escaped, peak_band))
FROM staging.faults
GROUP BY fleet, kind
