-- One row is what the segment says of a run. NULL means that it says nothing.
WITH marked AS (
    SELECT
        *,
        type = 'run.started' AS starts,
        type = 'run.finished' AND outcome = 'delivered' AS delivers,
        role != 'governor' AND NOT list_contains($reviews, type) AS by_run
    FROM segment
    WHERE run IS NOT NULL AND NOT (type = 'run.finished' AND outcome IS NULL)
)

SELECT
    fleet,
    run,
    min(seq) AS seq,
    min(seq) FILTER (by_run) AS first_seq,
    min(occurred_at) FILTER (by_run) AS started_at,
    max(occurred_at) FILTER (by_run) AS last_event_at,
    arg_max(mode, seq) FILTER (by_run) AS mode,
    arg_min(agent, seq) FILTER (starts) AS agent,
    arg_max(model, seq) FILTER (starts) AS model,
    arg_min(model, seq) AS first_model,
    arg_max(task_id, seq) AS task_id,
    arg_max(parent, seq) AS parent,
    arg_max(tags, seq) FILTER (starts) AS tags,
    arg_min(source, seq) AS source,
    max(seq) FILTER (type = 'run.finished') AS finished_seq,
    arg_max(occurred_at, seq) FILTER (type = 'run.finished') AS finished_at,
    arg_max(outcome, seq) FILTER (type = 'run.finished') AS outcome,
    max(seq) FILTER (delivers) AS delivered_seq,
    arg_max(occurred_at, seq) FILTER (delivers) AS delivered_at,
    min(seq) FILTER (by_run AND mode = 'live') AS live_seq,
    list_sort(
        list({seq: seq, type: type, outcome: outcome, imported: mode = 'imported'})
            FILTER (type IN ('run.finished', 'fork.finished', 'run.reopened'))
    ) AS transitions,
    max(seq) FILTER (type = 'run.reopened') AS reopened_seq,
    arg_max(risk, seq) FILTER (type = 'risk.scored') AS risk,
    arg_max(reason, seq) FILTER (type IN ('risk.scored', 'band.changed')) AS reason,
    min(seq) FILTER (type = 'audit.drawn') AS drawn_seq,
    arg_min(probability, seq) FILTER (type = 'audit.drawn') AS probability,
    arg_min(if(type = 'audit.drawn', (body ->> '$.data.value')::DOUBLE, NULL), seq) AS draw_value,
    arg_min(drawn, seq) AS drawn,
    arg_min(stratum, seq) AS stratum,
    arg_min(sensitivity, seq) AS sensitivity
FROM marked
GROUP BY fleet, run
ORDER BY fleet, min(seq)
