-- One row is a run with a verdict. The latest verdict stands. `audit_wrong` is what the latest
-- audit found, unless a later report cleared the run; it is NULL if there was no audit.
CREATE TABLE staging.judgements AS
WITH verdicts AS (
    SELECT
        fleet, run, seq, wrong, basis, occurred_at, kind, onset, judge,
        seq = max(seq) OVER (PARTITION BY fleet, run, judge) AS last_word
    FROM staging.verdicts
)

SELECT
    fleet,
    run,
    max(seq) AS seq,
    arg_max(wrong, seq) AS wrong,
    arg_max(basis, seq) AS basis,
    arg_max(judge, seq) AS reviewer,
    arg_max(occurred_at, seq) AS judged_at,
    arg_max(kind, seq) AS kind,
    arg_max(onset, seq) AS onset,
    if(
        arg_max(wrong, seq) FILTER (basis = 'audit'),
        arg_max(wrong, seq),
        arg_max(wrong, seq) FILTER (basis = 'audit')
    ) AS audit_wrong,
    min(seq) FILTER (basis = 'audit') AS audit_seq,
    arg_max(wrong, seq) AND count(*) FILTER (wrong AND last_word) > 1 AS confirmed
FROM verdicts
GROUP BY fleet, run
