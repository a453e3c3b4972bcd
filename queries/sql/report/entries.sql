-- One row is a fleet, with its entries of the period and the imported runs that give no times.
SELECT
    fleet,
    count(*) AS entries,
    count(DISTINCT run) FILTER (
        mode = 'imported'
        AND role != 'governor'
        AND occurred_at = recorded_at
        AND NOT list_contains(staging.review_types(), type)
    ) AS undated_runs
FROM chosen_entries
GROUP BY fleet
