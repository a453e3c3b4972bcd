-- One row is a fleet, with what is known of its auditors' sensitivity.
CREATE TABLE staging.fleets AS
WITH policies AS (
    SELECT
        fleet,
        seq,
        coalesce(sensitivity, 1) AS declared,
        lag(declared, 1, 1) OVER (PARTITION BY fleet ORDER BY seq) AS previous
    FROM segments.milestones
    WHERE type = 'policy.set' AND mode != 'imported' AND policy IS NOT NULL
),

-- A policy that changes the sensitivity speaks for earlier draws too. One that merely repeats the
-- default must not overrule what an import declared.
redeclared AS (
    SELECT fleet, max(seq) AS seq, arg_max(declared, seq) AS declared
    FROM policies
    WHERE declared != previous
    GROUP BY fleet
),

drawn_since AS (
    SELECT fleet, min(sensitivity) AS declared
    FROM staging.runs
    LEFT JOIN redeclared USING (fleet)
    WHERE drawn_seq > coalesce(redeclared.seq, -1)
    GROUP BY fleet
),

measured AS (
    SELECT
        fleet,
        count(*) AS canaries_planted,
        count(caught) AS canaries_judged,
        count(*) FILTER (caught) AS canaries_caught
    FROM canaries
    GROUP BY fleet
)

SELECT
    fleet,
    entries,
    coalesce(least(redeclared.declared, drawn_since.declared), 1) AS declared_sensitivity,
    coalesce(canaries_planted, 0) AS canaries_planted,
    coalesce(canaries_judged, 0) AS canaries_judged,
    coalesce(canaries_caught, 0) AS canaries_caught
FROM segments.heads
LEFT JOIN redeclared USING (fleet)
LEFT JOIN drawn_since USING (fleet)
LEFT JOIN measured USING (fleet)
