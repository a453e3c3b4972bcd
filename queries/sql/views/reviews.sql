-- One row is a person's answer to a request, or an audit. `recent_load` is how many others they
-- gave in the hour before, in any fleet. Answers that share one instant were handed in together,
-- so when they were given is not known. An answer is `corrected` if the same person replaced it.
CREATE VIEW reviews AS
WITH answers AS (
    SELECT
        *,
        coalesce(reviewer, sender) AS person,
        count(*) OVER (PARTITION BY person, occurred_at) = 1 AS timed
    FROM segments.milestones AS answer
    ANTI JOIN (SELECT fleet, cause FROM segments.milestones WHERE type = 'event.ignored') AS ignored
        ON answer.fleet = ignored.fleet AND answer.id = ignored.cause
    WHERE type = 'review.decided' OR basis = 'audit'
),

corrections AS (
    SELECT DISTINCT fleet, replaces AS seq, coalesce(reviewer, sender) AS person, true AS corrected
    FROM segments.milestones
    WHERE replaces IS NOT NULL
),

requests AS (
    SELECT fleet, run, action, seq, tool, recorded_at
    FROM segments.milestones
    WHERE type = 'approval.requested'
)

SELECT
    answers.fleet,
    answers.run,
    person AS reviewer,
    if(type = 'review.decided', 'approval', 'audit') AS kind,
    coalesce(decision, if(answers.wrong, 'wrong', 'right')) AS decision,
    answers.action,
    requests.tool,
    human_minutes::DOUBLE AS minutes,
    CASE WHEN answers.recorded_at >= requests.recorded_at
        THEN (epoch(answers.recorded_at) - epoch(requests.recorded_at)) / 60
    END AS waited_minutes,
    CASE WHEN timed THEN count(*) FILTER (timed) OVER (
        PARTITION BY person ORDER BY answers.occurred_at
        RANGE BETWEEN INTERVAL 1 HOUR PRECEDING AND CURRENT ROW
    ) - 1 END AS recent_load,
    planted.run IS NOT NULL AS canary,
    judgements.wrong AS run_wrong,
    staging.true_time(answers.fleet, answers.seq, answers.occurred_at) AS occurred_at,
    answers.seq,
    coalesce(corrected, false) AS corrected
FROM answers
LEFT JOIN corrections USING (fleet, seq, person)
LEFT JOIN staging.planted USING (fleet, run)
LEFT JOIN staging.judgements USING (fleet, run)
ASOF LEFT JOIN requests
    ON answers.fleet = requests.fleet
    AND answers.run = requests.run
    AND answers.action = requests.action
    AND answers.seq > requests.seq
