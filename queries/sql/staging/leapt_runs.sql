-- One row is a run that was written to while the clock had leapt ahead, with its times put right.
-- The variable is a constant to the planner, so without a leap no entry is read.
SET VARIABLE has_leaps = EXISTS (FROM staging.leaps);

CREATE TABLE staging.leapt_runs AS
WITH leapt AS (
    SELECT fleet, run, seq, leapt_from
    FROM segments.entries
    JOIN staging.leaps ON fleet = leap_fleet AND seq >= leap_start AND seq < leap_end
    WHERE getvariable('has_leaps') AND occurred_at > stepped_to
),

events AS (
    SELECT fleet, run, seq, type, outcome, coalesce(leapt_from, occurred_at) AS occurred_at
    FROM segments.entries
    SEMI JOIN leapt USING (fleet, run)
    LEFT JOIN leapt USING (fleet, run, seq)
    WHERE
        getvariable('has_leaps')
        AND role != 'governor'
        AND NOT list_contains(staging.review_types(), type)
)

SELECT
    fleet,
    run,
    min(occurred_at) AS started_at,
    max(occurred_at) AS last_event_at,
    arg_max(occurred_at, seq) FILTER (type = 'run.finished' AND outcome IS NOT NULL) AS finished_at,
    arg_max(occurred_at, seq) FILTER (type = 'run.finished' AND outcome = 'delivered')
        AS delivered_at
FROM events
GROUP BY fleet, run
