-- One row is something that waits for a person, riskiest first. A request leaves at its
-- `expires_at`, though only the fleet's next entry records the lapse.
CREATE VIEW inbox AS
WITH approvals AS (
    SELECT 'approval' AS kind, fleet, run, seq, action, tool, proposal, cwd, tree,
        risk AS risk_then, reason, recorded_at,
        -- A request keeps the time that it had left when the clock stepped back.
        expires_at - to_microseconds((
            SELECT coalesce(sum(epoch_us(shift)), 0)::BIGINT
            FROM staging.clock_steps AS later
            WHERE
                later.fleet = milestones.fleet AND later.seq > milestones.seq
                AND (later.leapt_from IS NOT NULL OR now() < later.stepped_from)
        )) AS expires_at
    FROM segments.milestones
    WHERE type IN ('approval.requested', 'approval.resolved')
    QUALIFY
        type = 'approval.requested' AND seq = max(seq) OVER (PARTITION BY fleet, run, action)
),

escalations AS (
    SELECT 'escalation' AS kind, fleet, run, seq, risk AS risk_then, reason, recorded_at
    FROM segments.milestones
    WHERE type = 'run.escalated' OR (type = 'directive.issued' AND milestones.kind = 'resume')
    QUALIFY type = 'run.escalated' AND seq = max(seq) OVER (PARTITION BY fleet, run)
),

late_results AS (
    SELECT fleet, run, action
    FROM segments.entries
    SEMI JOIN staging.overdue USING (fleet, run, action)
    WHERE type = 'action.done'
),

reservations AS (
    SELECT 'reservation' AS kind, *
    FROM staging.overdue
    ANTI JOIN late_results USING (fleet, run, action)
),

waiting AS (
    SELECT * FROM approvals
    UNION ALL BY NAME
    SELECT * FROM escalations
    UNION ALL BY NAME
    SELECT * FROM reservations
)

SELECT
    kind,
    fleet,
    run,
    agent,
    coalesce(runs.risk, risk_then) AS risk,
    band,
    action,
    tool,
    waiting.reason,
    staging.dollars(nano_usd) AS reserved_usd,
    least(recorded_at, (
        SELECT min(coalesce(leapt_from, stepped_to))
        FROM staging.clock_steps AS later
        WHERE
            later.fleet = waiting.fleet AND later.seq > waiting.seq
            AND (later.leapt_from IS NOT NULL OR now() < later.stepped_from)
    )) AS waiting_since,
    expires_at,
    proposal,
    seq,
    cwd,
    tree AS root
FROM waiting
JOIN staging.runs USING (fleet, run)
WHERE (kind != 'escalation' OR state = 'paused') AND coalesce(expires_at > now(), true)
ORDER BY risk DESC NULLS LAST, fleet, seq
