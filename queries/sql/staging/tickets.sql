-- One row is a delivered run or a canary, as an auditor knows it. In a fleet with canaries that
-- is by a ticket alone, since a run's id would tell the two apart.
CREATE VIEW staging.tickets AS
WITH auditable AS (
    SELECT fleet, run, pending, wrong AND NOT confirmed AS unconfirmed, reviewer AS judged_by
    FROM audits
    UNION ALL
    -- Whoever judged the original would know its copy.
    SELECT canaries.fleet, canaries.run, caught IS NULL, false, originals.reviewer
    FROM canaries
    SEMI JOIN (SELECT fleet, run FROM segments.runs WHERE outcome IS NOT NULL) USING (fleet, run)
    LEFT JOIN (
        SELECT run, arg_max(reviewer, judged_at) AS reviewer FROM staging.judgements GROUP BY run
    ) AS originals ON canaries.copy_of = originals.run
)

SELECT
    *,
    left(sha256(fleet || chr(10) || run), 10) AS ticket,
    if(fleet IN (SELECT fleet FROM staging.planted), ticket, run) AS name
FROM auditable
