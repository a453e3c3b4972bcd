-- One row is a fleet with a delivered run: the fields of `Draws`, and its canaries. One that waits
-- though a later one is judged was passed over, and counts as missed.
WITH wanted AS (
    SELECT fleet FROM segments.heads WHERE coalesce(fleet = $fleet, true)
),

runs_drawn AS (
    SELECT
        fleet,
        list(coalesce(draws.drawn_seq, delivered_seq)) AS seq,
        list(coalesce(base, 1)) AS base,
        list(coalesce("least", 1)) AS "least",
        list(coalesce(first_reach, 0)) AS first_reach,
        list(coalesce("position", 'inf')) AS "position",
        list(CASE
            WHEN audit_seq IS NOT NULL THEN audit_seq::DOUBLE
            WHEN wrong THEN judgements.seq
            ELSE 'inf'
        END) AS settled,
        list(coalesce(wrong, false)) AS wrong,
        list(coalesce(NOT wrong, false)) AS "right"
    FROM staging.runs
    SEMI JOIN wanted USING (fleet)
    LEFT JOIN staging.draws((SELECT list(fleet) FROM wanted)) AS draws USING (fleet, run)
    LEFT JOIN staging.judgements USING (fleet, run)
    WHERE delivered
    GROUP BY fleet
),

levels AS (
    SELECT fleet, list([seq, probability] ORDER BY seq) AS top_ups
    FROM segments.milestones
    WHERE type = 'audit.widened'
    GROUP BY fleet
),

placed AS (
    SELECT *, max(place) FILTER (caught IS NOT NULL) OVER (PARTITION BY fleet) AS last_judged
    FROM canaries
    JOIN staging.queue_order USING (fleet, run)
),

passed AS (
    SELECT fleet, count(*) FILTER (caught IS NULL AND place < last_judged) AS canaries_passed
    FROM placed
    GROUP BY fleet
)

SELECT
    runs_drawn.*, coalesce(top_ups, []) AS top_ups, coalesce(canaries_passed, 0) AS canaries_passed
FROM runs_drawn
LEFT JOIN levels USING (fleet)
LEFT JOIN passed USING (fleet)
ORDER BY fleet
