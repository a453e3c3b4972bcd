-- Groups a fleet's runs once for each name of a tag, or only for the name $label. A run with two
-- values under one name is in a group for that pair, so that the groups of a name add up.
labels AS MATERIALIZED (
    SELECT
        fleet,
        run,
        name AS part,
        string_agg(name || coalesce('=' || value, ''), ', ' ORDER BY value) AS name
    FROM run_tags
    WHERE name = coalesce($label, name)
    GROUP BY fleet, run, run_tags.name
),

commonest AS (
    SELECT coalesce($pool, fleet) AS owner, part
    FROM labels
    SEMI JOIN chosen_runs USING (fleet, run)
    GROUP BY owner, part
    QUALIFY row_number() OVER (PARTITION BY owner ORDER BY count(*) DESC, part) <= $most_tags
),

partitions AS (
    SELECT fleet, coalesce(part, $label, '') AS part, coalesce(commonest.part, $label) AS tag
    FROM segments.heads
    LEFT JOIN commonest ON owner = coalesce($pool, fleet)
)
