-- One row is a sampling stratum of a fleet within a group of runs, with the sums that the estimator
-- needs. It follows a WITH clause that gives `members`: `fleet`, `run` and the group, `grp`.
SELECT
    grp,
    fleet,
    stratum AS name,
    count(*) AS runs,
    min(probability) AS least_probability,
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
FROM staging.sample
JOIN (SELECT DISTINCT fleet, run, grp FROM members) USING (fleet, run)
GROUP BY ALL
ORDER BY grp, fleet, name
