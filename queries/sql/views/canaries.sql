-- One row is a planted error. Its first audit counts: a second look is no longer blind.
CREATE VIEW canaries AS
WITH first_audits AS (
    SELECT DISTINCT ON (fleet, run) fleet, run, wrong, judge AS reviewer, occurred_at
    FROM staging.verdicts
    WHERE basis = 'audit'
    ORDER BY seq
)

SELECT fleet, run, copy_of, wrong AS caught, reviewer, planted_at, occurred_at AS judged_at, seq
FROM staging.planted
LEFT JOIN first_audits USING (fleet, run)
