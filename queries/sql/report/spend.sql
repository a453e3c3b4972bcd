-- One row is a fleet's spend: in all, or for one purpose, model, agent or day.
SELECT
    fleet,
    CASE 0
        WHEN grouping(purpose) THEN 'purpose'
        WHEN grouping(model) THEN 'model'
        WHEN grouping(agent) THEN 'agent'
        WHEN grouping(day) THEN 'day'
    END AS split,
    coalesce(purpose, model, agent, day::VARCHAR) AS name,
    sum(nano_usd)::DOUBLE / 1e9 AS usd,
    (sum(nano_usd) FILTER (pricing = 'estimated'))::DOUBLE / 1e9 AS estimated_usd,
    count(*) FILTER (pricing = 'unknown') > 0 AS usd_incomplete,
    coalesce(sum(model_calls) FILTER (pricing = 'unknown'), 0) AS unpriced_calls,
    sum(tool_calls) AS tool_calls,
    sum(model_calls) AS model_calls,
    sum(input_tokens) AS input_tokens,
    sum(output_tokens) AS output_tokens,
    sum(cache_read_tokens) AS cache_read_tokens,
    sum(cache_write_tokens) AS cache_write_tokens,
    sum(cpu_seconds)::DOUBLE AS cpu_seconds,
    sum(gpu_seconds)::DOUBLE AS gpu_seconds,
    sum(human_minutes)::DOUBLE AS human_minutes
FROM staging.agent_costs
GROUP BY GROUPING SETS ((fleet), (fleet, purpose), (fleet, model), (fleet, agent), (fleet, day))
ORDER BY if(split = 'day', name, NULL), usd DESC NULLS LAST, name
