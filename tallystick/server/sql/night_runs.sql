-- One row is one of the first runs of a section of the Fleet page, with how many that section has
-- and its recent risks. `night` is queries/sql/night.sql. A search finds runs of any period.
WITH matching AS (
    SELECT
        *,
        CASE WHEN notable THEN 'notable' WHEN open THEN band ELSE 'ended' END AS section,
        lower(concat_ws(
            ' ', run, agent, model, task_id, array_to_string(tags, ' '), reason, wait_reason,
            stop_reason, state, outcome
        )) AS described
    FROM night
    WHERE
        CASE $show
            WHEN 'risky' THEN risky_lately
            WHEN 'wrong' THEN wrong_lately
            WHEN 'stopped' THEN stopped_lately
            WHEN 'open' THEN open
            ELSE lately OR len($words::VARCHAR[]) > 0
        END
),

listed AS (
    SELECT
        * EXCLUDE (described, tags),
        count(*) OVER (PARTITION BY section) AS in_section,
        row_number() OVER (PARTITION BY section ORDER BY gravity, risk DESC NULLS LAST, run) AS place
    FROM matching
    WHERE len([word FOR word IN $words::VARCHAR[] IF NOT contains(described, lower(word))]) = 0
    QUALIFY place <= $more + if(section = 'ended', 20, 60)
),

courses AS (
    SELECT
        run,
        list_reverse(arg_max(round(risk, 3), seq, 40) FILTER (type = 'risk.scored')) AS trend,
        bool_or(mode = 'shadow') AS shadow
    FROM segments.entries
    SEMI JOIN listed USING (run)
    WHERE fleet = $fleet AND type IN ('risk.scored', 'gate.decided', 'run.started')
    GROUP BY run
)

SELECT *
FROM listed
LEFT JOIN courses USING (run)
ORDER BY place
