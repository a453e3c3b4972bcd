-- One row is a fleet, with what its verdicts rest on and the first drawn runs that await one.
SELECT
    fleet,
    count(*) FILTER (wrong AND NOT confirmed) AS unconfirmed,
    count(*) FILTER (wrong IS NOT NULL AND (pending OR NOT drawn)) AS unweighted,
    coalesce(arg_min(run, seq, 10) FILTER (pending), []) AS to_audit
FROM audits
SEMI JOIN chosen_runs USING (fleet, run)
GROUP BY fleet
