-- One row is a planted error. Its first audit counts, as its auditor last corrected it: another
-- person's look is no longer blind.
CREATE VIEW canaries AS
WITH audits_given AS (
    SELECT *, row_number() OVER looks AS look, first(judge) OVER looks AS auditor
    FROM staging.verdicts
    SEMI JOIN staging.planted USING (fleet, run)
    WHERE basis = 'audit'
    WINDOW looks AS (PARTITION BY fleet, run ORDER BY seq)
),

first_audits AS (
    SELECT DISTINCT ON (fleet, run) fleet, run, wrong, judge AS reviewer, occurred_at
    FROM audits_given
    WHERE look = 1 OR (judge = auditor AND replaces IS NOT NULL)
    ORDER BY seq DESC
)

SELECT fleet, run, copy_of, wrong AS caught, reviewer, planted_at, occurred_at AS judged_at, seq
FROM staging.planted
LEFT JOIN first_audits USING (fleet, run)
