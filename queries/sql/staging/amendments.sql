-- One row is a cost that no single entry states: that of a key which was reported more than once,
-- or a settlement for an action that never reported a cost of its own.
CREATE TABLE staging.amendments AS
WITH best AS (
    SELECT DISTINCT ON (fleet, type, key)
        * EXCLUDE (seq, run, occurred_at, repeats_key, owner_rank, amounts_given),
        seq AS source_seq
    FROM staging.rivals
    ORDER BY coalesce(rank, 0) DESC, seq DESC
),

billed_elsewhere AS (
    SELECT DISTINCT fleet, type, key FROM staging.rivals WHERE pricing = 'elsewhere'
),

-- The fullest report of a call gives its tokens, but no estimate where another says that a total
-- holds its cost. A tool call at the highest rank there is has been withdrawn.
amounts AS (
    SELECT * EXCLUDE (rank, is_billed) REPLACE (
        if(is_billed, NULL, nano_usd) AS nano_usd,
        if(is_billed, 'elsewhere', pricing) AS pricing
    )
    FROM (
        SELECT
            best.*,
            billed_elsewhere.key IS NOT NULL
            AND pricing IN ('estimated', 'unknown')
            AND coalesce(input_tokens, output_tokens) IS NOT NULL AS is_billed
        FROM best
        LEFT JOIN billed_elsewhere USING (fleet, type, key)
    )
    WHERE type != 'action.done' OR rank IS DISTINCT FROM 9_007_199_254_740_992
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

-- The charge is dated by the first settlement. The last that replaces another gives the amount,
-- or else the highest.
settled AS (
    SELECT DISTINCT ON (fleet, run, action) * EXCLUDE (human_minutes, replaces) REPLACE (
        first_value(nano_usd) OVER (
            PARTITION BY fleet, run, action
            ORDER BY if(replaces IS NULL, 0, seq) DESC, nano_usd DESC
        ) AS nano_usd
    )
    FROM staging.settlements
    ANTI JOIN self_reported USING (fleet, run, action)
    ORDER BY seq
)

SELECT * EXCLUDE (key) FROM amounts JOIN owners USING (fleet, type, key)
UNION ALL BY NAME
SELECT * FROM settled
UNION ALL BY NAME
SELECT * EXCLUDE (nano_usd, replaces), 'review' AS purpose
FROM staging.settlements
WHERE human_minutes IS NOT NULL
