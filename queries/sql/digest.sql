-- One row, with the digest's counts and its first $most runs, gravest first. It reads `night`.
SELECT
    {
        fleets: count(DISTINCT fleet) FILTER (lately),
        simulated: count(*) FILTER (lately AND 'simulated' IN tags),
        waiting: count(item),
        wrong: count(*) FILTER (wrong_lately),
        risky: count(*) FILTER (risky_lately),
        stopped: count(*) FILTER (stopped_lately),
        open: count(*) FILTER (open),
        notable: count(*) FILTER (notable),
        audits: (
            SELECT count(*) FROM staging.tickets WHERE pending AND fleet IN (SELECT unnest($fleets))
        )
    } AS counts,
    list(
        {
            fleet: fleet, run: run, agent: agent, risk: risk, item: item, state: state,
            outcome: outcome,
            why: CASE
                WHEN item IS NOT NULL THEN 'waiting'
                WHEN wrong_lately THEN 'wrong'
                WHEN risky_lately THEN 'risky'
                ELSE 'stopped'
            END,
            reason: coalesce(wait_reason, stop_reason, if(risky_lately, reason, NULL))
        }
        ORDER BY gravity, risk DESC NULLS LAST, fleet, run
    ) FILTER (notable)[:$most] AS runs
FROM night
