-- One row is a cost as `staging.cost_totals` counts it, with its own moment and not just its day.
CREATE VIEW staging.dated_costs AS
SELECT
    costs.* REPLACE (coalesce(purpose, if(forks.run IS NULL, 'work', 'fork')) AS purpose),
    (type = 'action.done')::BIGINT AS tool_calls,
    runs.agent,
    occurred_at::DATE AS day,
    epoch_us(occurred_at) AS moment
FROM staging.costs
LEFT JOIN staging.runs USING (fleet, run)
LEFT JOIN staging.forks USING (fleet, run)
LEFT JOIN staging.planted USING (fleet, run)
WHERE planted.run IS NULL OR costs.purpose = 'review'
