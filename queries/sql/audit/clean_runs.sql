-- One row is a delivered run under one kind of task; every run is also under the kind NULL.
WITH starts AS (
    SELECT fleet, run AS root, min(seq) AS start_seq
    FROM segments.entries
    WHERE type = 'run.started'
    GROUP BY fleet, run
)

SELECT
    fleet,
    unnest(list_prepend(NULL, list_distinct(
        CASE $by WHEN 'tag' THEN tags WHEN 'agent' THEN [agent] WHEN 'model' THEN [model] END
    ))) AS kind,
    run,
    task_id,
    start_seq,
    coalesce(probability, 0) AS probability,
    wrong,
    if(drawn, audit_wrong, NULL) AS audit_wrong
FROM staging.runs
LEFT JOIN staging.judgements USING (fleet, run)
LEFT JOIN starts USING (fleet, root)
WHERE delivered AND coalesce(fleet = $fleet, true)
ORDER BY fleet, kind NULLS FIRST
