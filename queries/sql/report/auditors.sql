-- One row is an auditor who has met canaries, or (with no name) the canaries that still wait.
SELECT fleet, reviewer, count(*) AS canaries, count(*) FILTER (caught) AS caught
FROM canaries
GROUP BY fleet, reviewer
ORDER BY reviewer
