-- One row is a fleet whose audits can calibrate its judges: the audits, and the opinions on them.
WITH audited AS (
    SELECT
        fleet, run, weight, audit_wrong,
        row_number() OVER (PARTITION BY fleet ORDER BY run) - 1 AS place
    FROM staging.sample
    SEMI JOIN staging.opinion_ranks USING (fleet)
    WHERE audited
),

panel AS (
    SELECT
        fleet,
        {
            name: judge,
            coverage: any_value(coverage),
            extremity: round(avg(abs(feature)), 6),
            places: coalesce(list(place) FILTER (place IS NOT NULL), []),
            features: coalesce(list(feature) FILTER (place IS NOT NULL), [])
        } AS judge
    FROM staging.opinion_ranks
    LEFT JOIN audited USING (fleet, run)
    GROUP BY fleet, opinion_ranks.judge
)

SELECT *
FROM (
    SELECT
        fleet, list(run) AS runs, list(place) AS places, list(weight) AS weights,
        list(audit_wrong) AS wrong
    FROM audited
    GROUP BY fleet
)
JOIN (SELECT fleet, list(judge) AS judges FROM panel GROUP BY fleet) USING (fleet)
JOIN (SELECT fleet, count(*) AS delivered FROM staging.sample GROUP BY fleet) USING (fleet)
