-- Adds those entries of `searched` that first had a key which the segment repeats, and counts
-- the keys whose first entry is still to be found.
INSERT INTO originals
SELECT * EXCLUDE (body)
FROM searched
SEMI JOIN wanted USING (fleet, type, key)
WHERE NOT repeats_key;

DELETE FROM wanted WHERE (fleet, type, key) IN (SELECT (fleet, type, key) FROM originals);

SELECT count(*) FROM wanted
