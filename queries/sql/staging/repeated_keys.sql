-- One row is a key that was reported more than once.
CREATE TABLE staging.repeated_keys AS
SELECT DISTINCT fleet, type, key FROM segments.milestones WHERE repeats_key
