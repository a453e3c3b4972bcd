-- One row is a run whose opinions move its risk once it has finished, by `shift` in log-odds. They
-- count at the latest weights. A judged run keeps the opinions and the weights from before its
-- first verdict, so no verdict reaches the risk of its own run.
CREATE VIEW staging.opinion_shifts AS
WITH first_verdicts AS (
    SELECT fleet, run, min(seq) AS verdict_seq FROM staging.verdicts GROUP BY fleet, run
),

heard AS (
    SELECT
        fleet, run, judge,
        arg_max(score, seq) AS score,
        count(verdict_seq) > 0 AS is_judged,
        coalesce(any_value(verdict_seq), 9223372036854775807) AS known_until
    FROM staging.judge_answers
    LEFT JOIN first_verdicts USING (fleet, run)
    WHERE score IS NOT NULL AND coalesce(seq < verdict_seq, true)
    GROUP BY fleet, run, judge
),

rounds AS (
    SELECT fleet, seq FROM segments.milestones WHERE judge_weights IS NOT NULL
),

weighed AS (
    SELECT heard.fleet, run, heard.judge, is_judged, weight * (score - centre) AS added
    FROM heard
    ASOF JOIN rounds ON heard.fleet = rounds.fleet AND known_until > rounds.seq
    JOIN staging.judge_weights AS weights
        ON (rounds.fleet, rounds.seq, heard.judge) = (weights.fleet, weights.seq, weights.judge)
    WHERE weight > 0
)

SELECT
    fleet,
    run,
    bool_or(is_judged) AS is_judged,
    greatest(-6, least(6, round(fsum(added), 9))) AS shift,
    CASE WHEN shift >= 0.25
        THEN 'the judge `' || arg_max(judge, (added, judge)) || '` doubts the result'
    END AS doubt
FROM weighed
GROUP BY fleet, run
