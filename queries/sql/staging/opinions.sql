-- One row is the latest opinion of a judge on a run.
CREATE TABLE staging.opinions AS
SELECT
    fleet, run, judge, score, staging.dollars(nano_usd) AS usd, seq,
    staging.true_time(fleet, seq, occurred_at) AS "time"
FROM staging.judge_answers
WHERE score IS NOT NULL
QUALIFY seq = max(seq) OVER (PARTITION BY fleet, run, judge)
