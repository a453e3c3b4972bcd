-- One row is a fleet's runs of one standing, band and highest band. A run has one standing, though
-- it can be halted and still report that it delivered or failed.
SELECT
    fleet,
    CASE
        WHEN delivered THEN 'delivered'
        WHEN state != 'finished' THEN state
        WHEN outcome = 'failed' THEN 'failed'
        ELSE 'forked'
    END AS standing,
    band,
    peak_band,
    count(*) AS runs,
    count(*) FILTER ('simulated' IN tags) AS simulated
FROM chosen_runs
GROUP BY ALL
