-- One row is an approval or a verdict, the latest first. `seq` is what a correction `replaces`.
-- A verdict is listed as it was given: that a report outweighs an audit is not for its auditor.
WITH resolutions AS (
    SELECT DISTINCT ON (fleet, run, action) fleet, run, action, outcome, expires_at, seq AS resolved
    FROM segments.milestones
    WHERE type = 'approval.resolved'
    ORDER BY seq DESC
),

approvals AS (
    SELECT DISTINCT ON (fleet, run, action) fleet, run, action, seq, reviewer, decision, occurred_at
    FROM segments.milestones
    SEMI JOIN (
        SELECT fleet, cause AS id FROM segments.milestones
        WHERE type = 'approval.resolved' AND outcome IN ('approved', 'edited')
    ) USING (fleet, id)
    WHERE type = 'review.decided' AND mode != 'imported' AND coalesce(fleet = $fleet, true)
    ORDER BY seq DESC
),

requests AS (
    SELECT DISTINCT ON (fleet, run, action) fleet, run, action, tool, proposal, seq AS asked
    FROM segments.milestones
    WHERE type = 'approval.requested'
    ORDER BY seq DESC
),

uses AS (
    SELECT DISTINCT fleet, run, action, true AS used
    FROM segments.entries
    SEMI JOIN approvals USING (fleet, run, action)
    WHERE
        ((type = 'gate.decided' AND decision = 'allow' AND enforced) OR type = 'gate.bypassed')
        AND coalesce(fleet = $fleet, true)
),

verdicts AS (
    SELECT fleet, run, seq, wrong, basis, judge, occurred_at
    FROM staging.verdicts
    LEFT JOIN (SELECT fleet, run, seq AS standing FROM staging.judgements) USING (fleet, run)
    WHERE coalesce(fleet = $fleet, true)
    QUALIFY seq IN (standing, max(seq) FILTER (basis = 'audit') OVER (PARTITION BY fleet, run))
),

answers AS (
    SELECT
        'approved' AS kind, fleet, run, run AS name, seq, reviewer, occurred_at, decision, action,
        tool, proposal, expires_at,
        CASE
            WHEN used THEN 'used'
            WHEN outcome = 'rejected' THEN 'taken back'
            WHEN outcome = 'withdrawn' THEN 'withdrawn'
            WHEN outcome = 'expired' OR expires_at <= now() THEN 'lapsed'
            ELSE 'unused'
        END AS status
    FROM approvals
    JOIN resolutions USING (fleet, run, action)
    JOIN requests USING (fleet, run, action)
    LEFT JOIN uses USING (fleet, run, action)
    WHERE asked < seq
    UNION ALL BY NAME
    SELECT
        'judged' AS kind, fleet, run, coalesce(name, run) AS name, coalesce(ticket, run) AS ticket,
        seq, judge AS reviewer, occurred_at, wrong, basis
    FROM verdicts
    LEFT JOIN staging.tickets USING (fleet, run)
)

SELECT *, reviewer = $reviewer AS own
FROM answers
QUALIFY
    status = 'unused'
    OR seq::VARCHAR = $opened
    OR (own AND row_number() OVER (PARTITION BY own ORDER BY occurred_at DESC, seq DESC) <= $most)
ORDER BY status IS DISTINCT FROM 'unused', occurred_at DESC, seq DESC
