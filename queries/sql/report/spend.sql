-- One row is a fleet's spend: in all, or for one purpose, model, agent or day.
WITH sums AS (
    SELECT
        fleet,
        CASE 0
            WHEN grouping(purpose) THEN 'purpose'
            WHEN grouping(model) THEN 'model'
            WHEN grouping(agent) THEN 'agent'
            WHEN grouping(day) THEN 'day'
        END AS split,
        coalesce(purpose, model, agent, day::VARCHAR) AS name,
        staging.dollars(sum(nano_usd)) AS usd,
        staging.dollars(sum(nano_usd) FILTER (pricing = 'estimated')) AS estimated_usd,
        count(*) FILTER (pricing = 'unknown') > 0 AS usd_incomplete,
        coalesce(sum(model_calls) FILTER (pricing = 'unknown'), 0) AS unpriced_calls,
        sum(COLUMNS(staging.amounts()))
    FROM chosen_costs
    GROUP BY
        GROUPING SETS ((fleet), (fleet, purpose), (fleet, model), (fleet, agent), (fleet, day))
)

SELECT * EXCLUDE (nano_usd)
FROM sums
ORDER BY if(split = 'day', name, NULL), usd DESC NULLS LAST, name
