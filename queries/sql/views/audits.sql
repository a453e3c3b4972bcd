-- One row is a delivered run, with its draw and its standing verdict.
CREATE VIEW audits AS
SELECT
    fleet,
    run,
    probability,
    coalesce(drawn, false) AS drawn,
    wrong,
    coalesce(drawn, false) AND audit_wrong IS NULL AS pending,
    confirmed,
    basis,
    reviewer,
    stratum,
    risk,
    delivered_at,
    judged_at,
    drawn_seq AS seq
FROM staging.runs
LEFT JOIN staging.judgements USING (fleet, run)
WHERE delivered
ORDER BY fleet, seq
