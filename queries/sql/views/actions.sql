-- One row is a tool call, with its arguments and output unless they were redacted.
CREATE VIEW actions AS
SELECT
    calls.fleet,
    calls.run,
    agent,
    step,
    action,
    tool,
    coalesce(result.command, request.command) AS command,
    coalesce(nullif(result.content -> 'args', 'null'), request.content -> 'args') AS args,
    result.content ->> 'output' AS output,
    cwd,
    decision,
    done,
    failed,
    exit_code,
    seconds,
    staging.dollars(nano_usd) AS usd,
    paths,
    lines,
    occurred_at,
    calls.seq,
    proposal
FROM staging.calls
LEFT JOIN contents AS result ON calls.fleet = result.fleet AND source_seq = result.seq
LEFT JOIN contents AS request ON calls.fleet = request.fleet AND proposal = request.seq
