-- One row is an entry of a rare type, so that a view of such entries need not scan them all. With
-- an entry that repeats a key comes the first that had it, even from an earlier segment.
SELECT * EXCLUDE (body)
FROM segment
WHERE
    repeats_key
    OR type IN (
        'approval.requested', 'approval.resolved', 'band.changed', 'canary.planted',
        'clock.stepped', 'content.redacted', 'event.ignored', 'forks.resolved', 'policy.set',
        'reservation.overdue', 'reservation.settled', 'review.decided', 'run.escalated',
        'run.forked', 'run.tagged', 'verdict.given'
    )
    OR (type = 'directive.issued' AND kind IN ('pause', 'resume', 'halt', 'adopt'))
    OR type IN ('audit.widened', 'opinion.given', 'opinion.failed')
    OR judge_weights IS NOT NULL
    OR type = 'risk.revised'
    OR (type = 'check.done' AND NOT passed)
UNION ALL
SELECT * FROM originals
ORDER BY fleet, seq
