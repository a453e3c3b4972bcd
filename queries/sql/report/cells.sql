-- Puts each row of `facts` (a `fleet`, `run` and `moment`) in its cells. A cell is the period or the
-- one before it, as a whole or for one group, or else one step of a fleet's plot. With a $pool, all fleets
-- share their cells under that name.
grids AS (
    SELECT unnest(
        from_json($grids, '[{"fleet": "VARCHAR", "origin": "BIGINT", "width": "BIGINT"}]'),
        recursive := true
    )
),

sided AS MATERIALIZED (
    SELECT *, coalesce($pool, fleet) AS owner, if(moment >= $since, 'this', 'previous') AS side
    FROM facts
),

cells AS (
    SELECT *, json_array(owner, side)::VARCHAR AS grp FROM sided
    UNION ALL
    SELECT sided.*, json_array(owner, floor((moment - origin) / width)::BIGINT)::VARCHAR
    FROM sided
    JOIN grids ON owner = grids.fleet
    UNION ALL
    SELECT sided.*, json_array(owner, side, tag, name)::VARCHAR
    FROM sided
    JOIN partitions USING (fleet)
    LEFT JOIN labels USING (fleet, run, part)
)
