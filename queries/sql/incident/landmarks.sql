-- One row is an entry of one of $runs that the analysis reads whole. Of the types that a long run
-- has many of, a run's summary needs only the latest, and the first entry of a live run.
WITH stretch AS NOT MATERIALIZED (
    FROM segments.entries
    WHERE fleet = $fleet AND seq >= $start AND seq < $stop AND run IN (SELECT unnest($runs))
)

SELECT seq
FROM stretch
WHERE CASE type
    WHEN 'check.done' THEN failed OR role = 'supervisor'
    WHEN 'gate.decided' THEN gate_code = 'approved'
    WHEN 'directive.issued' THEN kind NOT IN ('check', 'throttle')
    ELSE type NOT IN (
        'action.done', 'action.proposed', 'check.drawn', 'checkpoint.taken', 'claim.made',
        'detector.reported', 'directive.acknowledged', 'message.sent', 'risk.scored',
        'usage.recorded', 'value.observed'
    )
END
UNION
SELECT max(seq)
FROM stretch
WHERE type IN ('check.done', 'checkpoint.taken', 'risk.scored')
GROUP BY run, type, suite
UNION
SELECT min(seq)
FROM stretch
WHERE mode = 'live' AND cause IS NULL AND NOT list_contains(staging.review_types(), type)
GROUP BY run
UNION
SELECT seq
FROM segments.milestones
WHERE fleet = $fleet AND seq >= $start AND seq < $stop
    AND type IN ('policy.set', 'content.redacted')
ORDER BY seq
