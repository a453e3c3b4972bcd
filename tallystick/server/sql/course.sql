-- One row is a mark on a run's chart. Of marks too close to tell apart, the gravest stands for all.
WITH placed AS (
    SELECT
        seq, type, risk, reason, to_band,
        coalesce(cause, id) AS id,
        coalesce(tool, suite, checkpoint, kind) AS name,
        NOT failed AS good,
        count(*) FILTER (cause IS NULL) OVER (ORDER BY seq) AS place,
        count(*) FILTER (cause IS NULL) OVER () AS places,
        max(epoch_ms(occurred_at)) FILTER (cause IS NULL) OVER (ORDER BY seq) AS time,
        CASE
            WHEN type = 'risk.scored' THEN 'risk'
            WHEN type = 'band.changed' THEN 'band'
            WHEN type = 'action.done' THEN 'action'
            WHEN type = 'check.done' THEN 'check'
            WHEN type = 'checkpoint.taken' THEN 'checkpoint'
            WHEN type = 'directive.issued' AND kind != 'check' THEN 'steering'
            WHEN type = 'approval.requested' THEN 'request'
        END AS lane
    FROM segments.entries
    WHERE fleet = $fleet AND run = $run AND type != 'verdict.given' AND opinion_by IS NULL
)

SELECT lane, id, name, good, risk, reason, to_band, place, time
FROM placed
WHERE time IS NOT NULL
QUALIFY
    seq IN (min(seq) OVER (), max(seq) OVER (), max(seq) OVER (PARTITION BY lane))
    OR lane IS NOT NULL AND row_number() OVER (
        PARTITION BY lane, place * 400 // places ORDER BY risk DESC, good, seq
    ) = 1
ORDER BY seq
