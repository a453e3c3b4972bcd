-- One row is a delivered run of a fleet whose judges predict its audits, with the chance that an
-- audit would call it wrong. An audited run's comes from a fit that left the run out.
CREATE TABLE staging.predictions AS
WITH opined AS (
    SELECT fleet, run, fsum(slope * feature + shift) AS evidence
    FROM staging.opinion_ranks
    JOIN staging.judge_fits USING (fleet, judge)
    GROUP BY fleet, run
)

SELECT
    fleet,
    run,
    evidence IS NOT NULL AS opined,
    round(coalesce(held_out, 1 / (1 + exp(-intercept - coalesce(evidence, 0)))), 6) AS predicted
FROM staging.sample
JOIN (SELECT DISTINCT fleet, intercept FROM staging.judge_fits) USING (fleet)
LEFT JOIN opined USING (fleet, run)
LEFT JOIN staging.held_out USING (fleet, run)
