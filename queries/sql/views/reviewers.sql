-- One row is a reviewer in a fleet at one load: light is under 10 reviews in the hour before,
-- busy is under 30, and heavy is more. The catch rate is on canaries. A corrected answer counts
-- only for its minutes.
CREATE VIEW reviewers AS
SELECT
    fleet,
    reviewer,
    CASE
        WHEN recent_load < 10 THEN 'light'
        WHEN recent_load < 30 THEN 'busy'
        WHEN recent_load >= 30 THEN 'heavy'
    END AS load,
    count(*) FILTER (stands AND kind = 'approval') AS requests,
    count(*) FILTER (stands AND approves) / nullif(requests, 0) AS approval_rate,
    count(*) FILTER (stands AND approves AND run_wrong) AS approved_in_wrong_runs,
    count(*) FILTER (stands AND kind = 'audit') AS audits,
    count(*) FILTER (stands AND canary) AS canaries,
    count(*) FILTER (stands AND canary AND decision = 'wrong') / nullif(canaries, 0) AS catch_rate,
    median(minutes) AS median_minutes,
    sum(minutes::DECIMAL(18, 6))::DOUBLE AS minutes
FROM (SELECT *, NOT corrected AS stands, decision IN ('approve', 'edit') AS approves FROM reviews)
GROUP BY fleet, reviewer, load
