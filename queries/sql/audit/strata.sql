-- One row is a sampling stratum of a fleet within a group of runs, with the sums that the estimator
-- needs. It follows a WITH clause that gives `members`: `fleet`, `run` and the group, `grp`.
SELECT
    grp,
    fleet,
    count(*) AS runs,
    min(probability) AS least_probability,
    count(*) FILTER (wrong) AS judged_wrong,
    count(*) FILTER (NOT wrong) AS judged_right,
    count(*) FILTER (audited) AS audits,
    coalesce(fsum(weight) FILTER (audited), 0) AS audit_weight,
    coalesce(fsum(weight ^ 2) FILTER (audited), 0) AS audit_weight_squared,
    count(*) FILTER (audited AND audit_wrong) AS errors,
    coalesce(fsum(weight) FILTER (audited AND audit_wrong), 0) AS error_weight,
    coalesce(fsum(weight ^ 2) FILTER (audited AND audit_wrong), 0) AS error_weight_squared,
    count(weight) FILTER (NOT audited) AS pending,
    coalesce(fsum(weight) FILTER (NOT audited), 0) AS pending_weight,
    coalesce(fsum(weight ^ 2) FILTER (NOT audited), 0) AS pending_weight_squared,
    -- The fields of `Fit`.
    CASE WHEN count(residual) > 0 THEN [
        fsum(predicted),
        fsum(predicted ^ 2),
        min(predicted),
        fsum(weight * residual),
        fsum(weight * residual ^ 2),
        fsum(weight ^ 2 * residual),
        fsum(weight ^ 2 * residual ^ 2),
        count(*) FILTER (opined),
        coalesce(fsum(weight) FILTER (audited AND opined), 0)
    ] END AS fit
FROM (
    SELECT *, if(audited, audit_wrong::INTEGER - predicted, NULL) AS residual
    FROM staging.sample
    LEFT JOIN staging.predictions USING (fleet, run)
)
JOIN (SELECT DISTINCT fleet, run, grp FROM members) USING (fleet, run)
GROUP BY grp, fleet, stratum
ORDER BY grp, fleet, stratum
