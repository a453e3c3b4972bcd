-- One row is a run or a canary: what the segments say of it, put together.
CREATE VIEW staging.lives AS
SELECT
    fleet,
    run,
    min(first_seq) AS first_seq,
    min(started_at) AS started_at,
    max(last_event_at) AS last_event_at,
    arg_max(mode, seq) AS mode,
    arg_min(agent, seq) AS agent,
    coalesce(arg_max(model, seq), arg_min(first_model, seq)) AS model,
    arg_max(task_id, seq) AS task_id,
    arg_max(parent, seq) AS parent,
    arg_max(tags, seq) AS tags,
    arg_min(source, seq) AS source,
    if(max(reopened_seq) > max(finished_seq), NULL, max(finished_seq)) AS finished_seq,
    if(max(reopened_seq) > max(finished_seq), NULL, arg_max(finished_at, seq)) AS finished_at,
    if(max(reopened_seq) > max(finished_seq), NULL, arg_max(outcome, seq)) AS outcome,
    max(delivered_seq) AS delivered_seq,
    arg_max(delivered_at, seq) AS delivered_at,
    arg_max(risk, seq) AS risk,
    arg_max(reason, seq) AS reason,
    min(drawn_seq) AS drawn_seq,
    arg_min(probability, seq) AS first_probability,
    arg_min(draw_value, seq) AS draw_value,
    coalesce(any_value(raised_probability), first_probability) AS probability,
    coalesce(any_value(raised_drawn), arg_min(drawn, seq)) AS drawn,
    arg_min(stratum, seq) AS stratum,
    arg_min(sensitivity, seq) AS sensitivity
FROM segments.runs
LEFT JOIN staging.top_ups USING (fleet, run)
GROUP BY fleet, run
HAVING min(first_seq) IS NOT NULL
