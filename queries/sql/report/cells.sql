-- Puts each row of `facts` (a `fleet`, `run` and `moment`) in its cells. A cell is the period or the
-- one before it, as a whole or for one group, or else one step of a fleet's plot.
grids AS (
    SELECT unnest(
        from_json($grids, '[{"fleet": "VARCHAR", "origin": "BIGINT", "width": "BIGINT"}]'),
        recursive := true
    )
),

sided AS MATERIALIZED (
    SELECT *, if(moment >= $since, 'this', 'previous') AS side FROM facts
),

cells AS (
    SELECT *, json_array(fleet, side)::VARCHAR AS grp FROM sided
    UNION ALL
    SELECT sided.*, json_array(fleet, floor((moment - origin) / width)::BIGINT)::VARCHAR
    FROM sided
    JOIN grids USING (fleet)
    UNION ALL
    SELECT sided.*, json_array(fleet, side, tag, name)::VARCHAR
    FROM sided
    JOIN partitions USING (fleet)
    LEFT JOIN labels USING (fleet, run, part)
)
