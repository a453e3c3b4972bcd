-- One row is a delivered run, as the estimator sees it. A weight is one over its probability of
-- being drawn, and only a drawn run has one.
CREATE VIEW staging.sample AS
WITH unfinished AS (
    -- Until a top-up is done, it has raised the probabilities only as far as its audits reach.
    SELECT fleet, coalesce(max("position") FILTER (audit_seq > raised_seq), 0) AS reach
    FROM staging.top_ups
    SEMI JOIN (SELECT fleet, run FROM staging.runs WHERE delivered) USING (fleet, run)
    LEFT JOIN staging.judgements USING (fleet, run)
    WHERE raised_drawn
    GROUP BY fleet
    HAVING bool_or(audit_wrong IS NULL AND "position" >= first_reach)
),

reached AS (
    SELECT
        fleet,
        run,
        least(raised_probability, base * greatest(first_reach, reach)) AS so_far,
        "position" > greatest(first_reach, reach) AS beyond
    FROM staging.top_ups
    JOIN unfinished USING (fleet)
),

chances AS (
    SELECT
        *,
        coalesce(so_far, probability, 0) AS chance,
        coalesce(drawn AND NOT (coalesce(beyond, false) AND audit_wrong IS NOT NULL), false)
            AS counts
    FROM staging.runs
    LEFT JOIN staging.judgements USING (fleet, run)
    LEFT JOIN reached USING (fleet, run)
    WHERE delivered
)

SELECT
    fleet,
    run,
    if(chance > 0, stratum, NULL) AS stratum,
    chance AS probability,
    if(counts AND chances.probability > 0, 1 / if(chance > 0, chance, chances.probability), NULL)
        AS weight,
    counts AND chance > 0 AND audit_wrong IS NOT NULL AS audited,
    audit_wrong,
    wrong
FROM chances
