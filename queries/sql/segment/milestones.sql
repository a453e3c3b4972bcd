-- One row is an entry of a rare type, so that a view of such entries need not scan them all. With
-- an entry that repeats a key comes the first that had it, even from an earlier segment.
SELECT * EXCLUDE (body)
FROM segment
WHERE
    repeats_key
    OR type IN (
        'approval.requested', 'approval.resolved', 'audit.widened', 'band.changed',
        'canary.planted', 'clock.stepped', 'content.redacted', 'event.ignored', 'forks.resolved',
        'opinion.failed', 'opinion.given', 'policy.set', 'reservation.overdue',
        'reservation.settled', 'review.decided', 'risk.revised', 'run.escalated', 'run.forked',
        'run.tagged', 'verdict.given'
    )
    OR (type = 'directive.issued' AND kind IN ('pause', 'resume', 'halt', 'adopt'))
    OR judge_weights IS NOT NULL
    OR (type = 'check.done' AND NOT passed)
UNION ALL
SELECT * FROM originals
ORDER BY fleet, seq
