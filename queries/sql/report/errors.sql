-- One row is a kind of error, as in `error_counts`, in a fleet's runs of the period.
SELECT
    fleet,
    kind,
    count(*) FILTER (NOT faults.escaped) AS caught,
    count(*) FILTER (faults.escaped) AS escaped,
    count(*) FILTER (faults.escaped AND peak_band = 'low') AS escaped_unsignalled
FROM staging.faults
SEMI JOIN chosen_runs USING (fleet, run)
GROUP BY fleet, kind
ORDER BY kind NULLS LAST
