-- Groups a fleet's runs by agent or by model, or not at all. A fork that names no model has its
-- root's.
partitions AS (
    SELECT fleet, '' AS part, NULL AS tag FROM segments.heads WHERE $label IS NOT NULL
),

labels AS (
    SELECT
        own.fleet,
        own.run,
        '' AS part,
        if($label = 'agent', own.agent, coalesce(own.model, root.model)) AS name
    FROM staging.runs AS own
    LEFT JOIN staging.runs AS root ON own.fleet = root.fleet AND own.root = root.run
    WHERE $label IS NOT NULL
)
