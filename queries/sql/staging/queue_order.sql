-- One row is a drawn run or a canary, with its place in its fleet's queue, judged or not. The order
-- is that of the random numbers of the draws, so every start of the queue is a random sample.
CREATE VIEW staging.queue_order AS
WITH drawn_runs AS (
    SELECT fleet, run, draw_value / if(first_probability > 0, first_probability, 0.1) AS "position"
    FROM staging.runs
    WHERE delivered AND drawn
),

positions AS (
    SELECT * FROM drawn_runs
    UNION ALL
    SELECT
        fleet,
        run,
        ('0x' || left(sha256(fleet || chr(10) || run), 8))::BIGINT / 2 ^ 32 * coalesce(reach, 1)
    FROM staging.planted
    LEFT JOIN (SELECT fleet, max("position") AS reach FROM drawn_runs GROUP BY fleet) USING (fleet)
)

SELECT fleet, run, row_number() OVER (PARTITION BY fleet ORDER BY "position", run) - 1 AS place
FROM positions
