-- One row is one of the riskiest runs of a band, with how many that band has and its recent risks.
WITH listed AS (
    SELECT
        run, agent, band, state, outcome, mode, risk, reason, tool_calls, usd, usd_incomplete,
        last_event_at, parent, wrong,
        count(*) OVER (PARTITION BY band) AS in_band
    FROM runs
    WHERE
        fleet = $fleet
        AND ($finished OR (state IN ('running', 'paused') AND mode != 'imported'))
        AND contains(lower(concat_ws(' ', run, agent, task_id, reason)), lower($search))
    QUALIFY row_number() OVER (PARTITION BY band ORDER BY risk DESC NULLS LAST, run) <= $most
),

trends AS (
    SELECT run, list_reverse(arg_max(round(risk, 3), seq, 40)) AS trend
    FROM segments.entries
    SEMI JOIN listed USING (run)
    WHERE fleet = $fleet AND type = 'risk.scored'
    GROUP BY run
)

SELECT *
FROM listed
LEFT JOIN trends USING (run)
ORDER BY risk DESC NULLS LAST, run
