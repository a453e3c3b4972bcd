-- One row is a delivered run, as the estimator sees it. A weight is one over its probability of
-- being drawn, and only a drawn run has one.
CREATE VIEW staging.sample AS
SELECT
    fleet,
    run,
    delivered_at,
    if(probability > 0, stratum, 'none') AS stratum,
    coalesce(probability, 0) AS probability,
    if(drawn AND probability > 0, 1 / probability, NULL) AS weight,
    coalesce(drawn AND probability > 0 AND audit_wrong IS NOT NULL, false) AS audited,
    audit_wrong,
    wrong
FROM staging.runs
LEFT JOIN staging.judgements USING (fleet, run)
WHERE delivered
