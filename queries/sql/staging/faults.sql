-- One row is a run in which an error is known: a verdict says so, a check failed, a reviewer
-- rejected an action or a fork replaced it. It escaped if the run was delivered and is wrong.
-- A fork is there to be tried, so only a verdict makes an error of it. What fails after
-- the delivery has caught nothing, and neither has a finding that a person accepted.
CREATE TABLE staging.faults AS
WITH delivered_runs AS (
    SELECT fleet, run FROM staging.runs WHERE delivered
),

catches AS (
    SELECT DISTINCT ON (fleet, run)
        fleet,
        run,
        seq,
        staging.true_time(milestones.fleet, seq, occurred_at) AS occurred_at,
        suite,
        CASE type WHEN 'check.done' THEN 'check' WHEN 'forks.resolved' THEN 'fork' ELSE 'review' END
            AS catcher
    FROM segments.milestones
    ANTI JOIN staging.forks USING (fleet, run)
    ANTI JOIN delivered_runs
        ON held AND delivered_runs.fleet = milestones.fleet AND delivered_runs.run = milestones.run
    WHERE
        type = 'check.done'
        OR (type = 'approval.resolved' AND outcome = 'rejected')
        OR (type = 'forks.resolved' AND branch IS NOT NULL)
    ORDER BY seq
),

known AS (
    SELECT
        runs.*,
        coalesce(delivered AND wrong, false) AS escaped,
        escaped OR catches.seq IS NULL AS by_verdict,
        if(wrong, kind, NULL) AS kind,
        if(wrong, onset, NULL) AS onset,
        if(by_verdict, basis, catcher) AS caught_by,
        if(by_verdict, NULL, suite) AS suite,
        if(by_verdict, judgements.seq, catches.seq) AS caught_seq,
        if(by_verdict, judged_at, catches.occurred_at) AS caught_at
    FROM staging.runs
    LEFT JOIN staging.judgements USING (fleet, run)
    LEFT JOIN catches
        ON runs.fleet = catches.fleet
        AND runs.run = catches.run
        AND NOT (delivered AND catches.seq > delivered_seq)
    WHERE wrong OR catches.seq IS NOT NULL
)

SELECT
    fleet, run, agent, escaped, kind, onset, caught_by, suite, caught_seq, caught_at,
    risk, peak_band
FROM known
