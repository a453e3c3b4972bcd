-- One row is a fleet, with its runs of the period that were simulated or reached the high band, and
-- what waits in it.
SELECT
    fleet,
    coalesce(simulated_runs, 0) AS simulated_runs,
    coalesce(high_runs, 0) AS high_runs,
    coalesce(waiting, 0) AS waiting
FROM segments.heads
LEFT JOIN (
    SELECT
        fleet,
        count(*) FILTER ('simulated' IN tags) AS simulated_runs,
        count(*) FILTER (peak_band = 'high') AS high_runs
    FROM chosen_runs
    GROUP BY fleet
) USING (fleet)
LEFT JOIN (SELECT fleet, count(*) AS waiting FROM inbox GROUP BY fleet) USING (fleet)
