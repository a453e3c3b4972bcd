-- One row is a sampling stratum of a fleet, with the sums that the estimator needs, over the runs
-- delivered in a period. A weight is one over a run's probability of being drawn.
CREATE MACRO staging.strata(since, until) AS TABLE
WITH weighted AS (
    SELECT
        *,
        if(drawn AND probability > 0, 1 / probability, NULL) AS weight,
        drawn AND probability > 0 AND audit_wrong IS NOT NULL AS audited
    FROM staging.runs
    LEFT JOIN staging.judgements USING (fleet, run)
    WHERE
        delivered AND coalesce(delivered_at >= since, true) AND coalesce(delivered_at < until, true)
)

SELECT
    fleet,
    if(probability > 0, stratum, 'none') AS name,
    count(*) AS runs,
    coalesce(min(probability), 0) AS least_probability,
    count(*) FILTER (wrong) AS judged_wrong,
    count(*) FILTER (NOT wrong) AS judged_right,
    count(*) FILTER (audited) AS audits,
    coalesce(fsum(weight) FILTER (audited), 0) AS audit_weight,
    count(*) FILTER (audited AND audit_wrong) AS errors,
    coalesce(fsum(weight) FILTER (audited AND audit_wrong), 0) AS error_weight,
    coalesce(fsum(weight ^ 2) FILTER (audited AND audit_wrong), 0) AS error_weight_squared,
    count(weight) FILTER (NOT audited) AS pending,
    coalesce(fsum(weight) FILTER (NOT audited), 0) AS pending_weight,
    coalesce(fsum(weight ^ 2) FILTER (NOT audited), 0) AS pending_weight_squared
FROM weighted
GROUP BY ALL
ORDER BY fleet, name
