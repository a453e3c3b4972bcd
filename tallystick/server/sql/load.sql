-- One row is a reviewer's last hour, in the fleets that they may read.
SELECT
    count(*) AS reviews,
    coalesce(sum(minutes), 0) AS minutes,
    median(minutes) * 60 AS median_seconds,
    count(*) FILTER (kind = 'approval' AND NOT corrected) AS requests,
    count(*) FILTER (decision = 'approve' AND NOT corrected) AS approved
FROM reviews
WHERE
    reviewer = $reviewer
    AND list_contains($fleets, fleet)
    AND occurred_at BETWEEN now() - INTERVAL 1 HOUR AND now() + INTERVAL 1 HOUR
