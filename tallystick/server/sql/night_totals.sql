-- One row is a fleet's counts. `night` is queries/sql/night.sql.
SELECT
    fleet,
    count(*) AS runs,
    count(*) FILTER (NOT lately) AS earlier,
    count(*) FILTER (notable) AS notable,
    count(*) FILTER (delivered_lately) AS delivered,
    count(*) FILTER (risky_lately) AS risky,
    count(*) FILTER (risky AND NOT risky_lately) AS risky_earlier,
    count(*) FILTER (wrong_lately) AS wrong,
    count(*) FILTER (wrong AND NOT wrong_lately) AS wrong_earlier,
    count(*) FILTER (stopped_lately) AS stopped,
    count(*) FILTER (stopped AND NOT stopped_lately) AS stopped_earlier,
    count(*) FILTER (open) AS open,
    count(*) FILTER (open AND band = 'high') AS open_high,
    sum(usd) AS usd,
    bool_or(usd_incomplete) AS usd_incomplete
FROM night
GROUP BY fleet
ORDER BY notable DESC, fleet
