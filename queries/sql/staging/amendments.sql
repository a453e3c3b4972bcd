-- One row is a cost that no single entry states: that of a key which was reported more than once,
-- or a settlement for an action that never reported a cost of its own.
CREATE TABLE staging.amendments AS
WITH amounts AS (
    SELECT DISTINCT ON (fleet, type, key)
        * EXCLUDE (seq, run, occurred_at, repeats_key, rank, owner_rank, amounts_given)
    FROM staging.rivals
    ORDER BY coalesce(rank, 0) DESC, seq DESC
),

owners AS (
    SELECT DISTINCT ON (fleet, type, key) fleet, type, key, seq, run, occurred_at
    FROM staging.rivals
    ORDER BY coalesce(owner_rank, 0) DESC, seq DESC
),

self_reported AS (
    SELECT fleet, run, action
    FROM segments.entries
    SEMI JOIN staging.settlements USING (fleet, run, action)
    GROUP BY fleet, run, action
    HAVING count(nano_usd) FILTER (type = 'action.done') > 0
),

settled AS (
    SELECT DISTINCT ON (fleet, run, action) * EXCLUDE (human_minutes)
    FROM staging.settlements
    ANTI JOIN self_reported USING (fleet, run, action)
    ORDER BY seq DESC
)

SELECT * EXCLUDE (key) FROM amounts JOIN owners USING (fleet, type, key)
UNION ALL BY NAME
SELECT * FROM settled
UNION ALL BY NAME
SELECT * EXCLUDE (nano_usd), 'review' AS purpose
FROM staging.settlements
WHERE human_minutes IS NOT NULL
