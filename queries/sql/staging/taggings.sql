-- One row is a run that `run.tagged` events name: the names that they set, and the latest of each.
CREATE VIEW staging.taggings AS
WITH latest AS (
    SELECT DISTINCT ON (fleet, run, name) fleet, run, split_part(tag, '=', 1) AS name, tag
    FROM segments.milestones, unnest(tags) AS given (tag)
    WHERE type = 'run.tagged'
    ORDER BY seq DESC
)

SELECT fleet, run, list(name) AS tagged_names, list(tag ORDER BY name) AS tagged
FROM latest
GROUP BY fleet, run
