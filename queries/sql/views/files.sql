-- One row is a file that a tool call wrote or deleted. A call that was allowed and never reported
-- may have done so, and is here with `done` false.
CREATE VIEW files AS
SELECT
    fleet, run, agent, unnest(paths) AS path, deletes AS deleted, step, tool, cwd, done, failed,
    occurred_at, seq, proposal
FROM staging.calls
WHERE done OR decision = 'allow'
