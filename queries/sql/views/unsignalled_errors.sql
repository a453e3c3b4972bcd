-- One row is a delivered run that is known to be wrong and never left the low band: what the
-- detectors cannot see.
CREATE VIEW unsignalled_errors AS
SELECT fleet, run, agent, kind, risk, caught_by, caught_at, caught_seq
FROM staging.faults
WHERE escaped AND peak_band = 'low'
