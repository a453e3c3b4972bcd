-- One row is a tag of a run. A tag that is not of the form NAME=VALUE has a name and no value.
CREATE VIEW run_tags AS
SELECT DISTINCT
    fleet,
    run,
    split_part(tag, '=', 1) AS name,
    if(contains(tag, '='), tag[strpos(tag, '=') + 1:], NULL) AS value
FROM staging.runs, unnest(tags) AS given (tag)
