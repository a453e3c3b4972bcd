-- One row is a judge in a fleet. A score above one half is an accusation. The counts are of the
-- audited runs that it scored, and in the rates and the AUROC each stands for 1 / `probability`
-- runs. If every delivered run that it scored has a verdict, they all count, equally.
CREATE VIEW judges AS
WITH answers AS (
    SELECT
        fleet,
        judge,
        count(DISTINCT run) FILTER (score IS NOT NULL) AS opinions,
        count(*) FILTER (score IS NULL) AS failures,
        staging.dollars(sum(nano_usd)) AS usd,
        count(*) FILTER (pricing = 'estimated') > 0 AS usd_estimated,
        count(*) FILTER (pricing = 'unknown') > 0 AS usd_incomplete
    FROM staging.judge_answers
    GROUP BY fleet, judge
),

scored AS (
    SELECT
        fleet,
        judge,
        score,
        bool_and(wrong IS NOT NULL) OVER (PARTITION BY fleet, judge) AS census,
        CASE WHEN census THEN wrong WHEN drawn THEN audit_wrong END AS truth,
        if(census, 1, 1 / probability) AS stands_for
    FROM staging.opinions
    JOIN staging.runs USING (fleet, run)
    LEFT JOIN staging.judgements USING (fleet, run)
    WHERE delivered
),

levels AS (
    SELECT
        fleet,
        judge,
        score,
        count(*) FILTER (truth) AS wrong_runs,
        count(*) FILTER (NOT truth) AS right_runs,
        fsum(if(truth, stands_for, 0)) AS wrong_weight,
        fsum(if(truth, 0, stands_for)) AS right_weight,
        fsum(right_weight) OVER (PARTITION BY fleet, judge ORDER BY score) - right_weight / 2
            AS right_below
    FROM scored
    WHERE truth IS NOT NULL
    GROUP BY fleet, judge, score
),

measured AS (
    SELECT
        fleet,
        judge,
        sum(wrong_runs) AS wrong,
        sum(wrong_runs) FILTER (score > 0.5) AS caught,
        sum(right_runs) AS sound,
        sum(right_runs) FILTER (score > 0.5) AS accused,
        nullif(fsum(wrong_weight), 0) AS all_wrong,
        nullif(fsum(right_weight), 0) AS all_right,
        fsum(if(score > 0.5, wrong_weight, 0)) / all_wrong AS catch_rate,
        fsum(if(score > 0.5, right_weight, 0)) / all_right AS false_accusation_rate,
        fsum(wrong_weight * right_below) / (all_wrong * all_right) AS auroc
    FROM levels
    GROUP BY fleet, judge
),

latest AS (
    SELECT fleet, judge, weight
    FROM staging.judge_weights
    SEMI JOIN (
        SELECT fleet, max(seq) AS seq FROM segments.milestones
        WHERE judge_weights IS NOT NULL GROUP BY fleet
    ) USING (fleet, seq)
)

SELECT
    fleet,
    judge,
    opinions,
    failures,
    coalesce(wrong, 0)::BIGINT AS wrong,
    coalesce(caught, 0)::BIGINT AS caught,
    catch_rate,
    coalesce(sound, 0)::BIGINT AS sound,
    coalesce(accused, 0)::BIGINT AS accused,
    false_accusation_rate,
    auroc,
    coalesce(weight, 0) AS weight,
    usd,
    usd_estimated,
    usd_incomplete
FROM answers
LEFT JOIN measured USING (fleet, judge)
LEFT JOIN latest USING (fleet, judge)
ORDER BY fleet, judge
