-- One row is a fleet, with the first moment of its runs and the last of its history. A cost that
-- comes after its run, such as an auditor's time, is known here by its day alone.
SELECT
    coalesce($pool, fleet) AS fleet,
    min(least(epoch_us(started_at), moment)) AS first,
    max(greatest(epoch_us(last_event_at), moment, last_cost)) AS last
FROM staging.dated_runs
LEFT JOIN (SELECT fleet, epoch_us(max(day)) AS last_cost FROM staging.agent_costs GROUP BY fleet)
    USING (fleet)
WHERE fleet = coalesce($fleet, fleet)
GROUP BY 1
