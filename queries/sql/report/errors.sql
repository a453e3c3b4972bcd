-- One row is a kind of error, as in `error_counts`, in a fleet's runs of the period.
SELECT fleet, kind, unnest(staging.fault_counts(escaped, peak_band))
FROM staging.faults
SEMI JOIN chosen_runs USING (fleet, run)
GROUP BY fleet, kind
ORDER BY kind NULLS LAST
