-- One row is an entry. `body` is its stored bytes, which the Merkle tree covers.
CREATE VIEW entries AS
SELECT
    fleet, seq, id, type, run,
    staging.true_time(fleet, seq, occurred_at) AS occurred_at,
    body::JSON AS body,
    staging.true_time(fleet, seq, stored_recorded_at) AS recorded_at,
    sender, role, mode, cause, reason
FROM segments.entries
