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

-- A run that a person paused waits for a person too.
escalations AS (
    SELECT
        'escalation' AS kind, fleet, run, seq, risk AS risk_then, recorded_at,
        if(type != 'run.escalated' AND lag(type) OVER steering = 'run.escalated',
            reason || '; ' || lag(reason) OVER steering, reason) AS reason
    FROM segments.milestones
    WHERE
        type = 'run.escalated'
        OR (type = 'directive.issued' AND milestones.kind = 'resume')
        OR (type = 'directive.issued' AND milestones.kind = 'pause' AND trigger = 'reviewer')
    WINDOW steering AS (PARTITION BY fleet, run ORDER BY seq)
    QUALIFY milestones.kind IS DISTINCT FROM 'resume' AND lead(seq) OVER steering IS NULL
),

-- The call is the last one proposed before the gate allowed the action, which it does only once.
overdue_calls AS (
    SELECT
        fleet,
        run,
        action,
        bool_or(type = 'action.done') AS reported,
        arg_max(tool, seq) FILTER (type = 'action.proposed' AND seq < allowed) AS tool,
        max(seq) FILTER (type = 'action.proposed' AND seq < allowed) AS proposal
    FROM (
        SELECT
            fleet, run, action, seq, type, tool,
            min(seq) FILTER (decision = 'allow' AND enforced)
                OVER (PARTITION BY fleet, run, action) AS allowed
        FROM segments.entries
        SEMI JOIN staging.overdue USING (fleet, run, action)
        WHERE type IN ('action.proposed', 'gate.decided', 'action.done')
    )
    GROUP BY fleet, run, action
),

reservations AS (
    SELECT 'reservation' AS kind, overdue.*, tool, proposal
    FROM staging.overdue
    LEFT JOIN overdue_calls USING (fleet, run, action)
    WHERE reported IS NOT true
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
