-- One row is a run with a verdict. The latest verdict stands. `audit_wrong` is what the latest
-- audit found, unless a later report cleared the run; it is NULL if there was no audit.
CREATE TABLE staging.judgements AS
SELECT
    fleet,
    run,
    max(seq) AS seq,
    arg_max(wrong, seq) AS wrong,
    arg_max(basis, seq) AS basis,
    arg_max(coalesce(reviewer, sender), seq) AS reviewer,
    arg_max(occurred_at, seq) AS judged_at,
    arg_max(kind, seq) AS kind,
    arg_max(onset, seq) AS onset,
    if(
        arg_max(wrong, seq) FILTER (basis = 'audit'),
        arg_max(wrong, seq),
        arg_max(wrong, seq) FILTER (basis = 'audit')
    ) AS audit_wrong,
    arg_max(wrong, seq)
        AND count(DISTINCT coalesce(reviewer, sender)) FILTER (wrong) > 1 AS confirmed
FROM segments.milestones
WHERE type = 'verdict.given'
GROUP BY fleet, run
