-- One row is a reviewer in a fleet at one load: light is under 10 reviews in the hour before,
-- busy is under 30, and heavy is more. The catch rate is on canaries.
CREATE VIEW reviewers AS
SELECT
    fleet,
    reviewer,
    CASE
        WHEN recent_load < 10 THEN 'light'
        WHEN recent_load < 30 THEN 'busy'
        WHEN recent_load >= 30 THEN 'heavy'
    END AS load,
    count(*) FILTER (kind = 'approval') AS requests,
    count(*) FILTER (decision IN ('approve', 'edit')) / nullif(requests, 0) AS approval_rate,
    count(*) FILTER (decision IN ('approve', 'edit') AND run_wrong) AS approved_in_wrong_runs,
    count(*) FILTER (kind = 'audit') AS audits,
    count(*) FILTER (canary) AS canaries,
    count(*) FILTER (canary AND decision = 'wrong') / nullif(canaries, 0) AS catch_rate,
    median(minutes) AS median_minutes,
    sum(minutes::DECIMAL(18, 6))::DOUBLE AS minutes
FROM reviews
GROUP BY fleet, reviewer, load
