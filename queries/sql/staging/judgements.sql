-- One row is a run with a verdict. The latest stands, unless it is an audit that a report outweighs.
-- `audit_wrong` is what the latest audit found, unless a later report cleared the run; it is NULL
-- if there was no audit.
CREATE TABLE staging.judgements AS
WITH verdicts AS (
    SELECT
        fleet, run, seq, wrong, basis, occurred_at, kind, onset, judge, outweighed_by,
        seq = max(seq) OVER (PARTITION BY fleet, run, judge) AS last_word
    FROM staging.verdicts
),

judged AS (
    SELECT
        fleet,
        run,
        arg_max(coalesce(outweighed_by, seq), seq) AS seq,
        arg_max(wrong, seq) FILTER (basis = 'audit') AS last_audit,
        min(seq) FILTER (basis = 'audit') AS audit_seq,
        arg_max(kind, seq) AS kind,
        arg_max(onset, seq) AS onset,
        count(*) FILTER (wrong AND last_word) AS accusers
    FROM verdicts
    GROUP BY fleet, run
)

SELECT
    fleet,
    run,
    seq,
    wrong,
    basis,
    judge AS reviewer,
    occurred_at AS judged_at,
    judged.kind,
    judged.onset,
    if(last_audit, wrong, last_audit) AS audit_wrong,
    audit_seq,
    wrong AND accusers > 1 AS confirmed
FROM judged
JOIN verdicts USING (fleet, run, seq)
