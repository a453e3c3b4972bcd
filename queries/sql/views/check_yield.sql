-- One row is a suite of checks in a fleet, by what called for it. `trigger` is NULL for the checks
-- that a run made unasked. `seconds` is wall time. A check has failed even if the policy let its
-- failure pass until the end of the run.
CREATE VIEW check_yield AS
WITH checks AS (
    SELECT fleet, run, seq, suite, passed AND NOT fails_for_now AS passed, seconds, directive
    FROM segments.entries
    ANTI JOIN staging.planted USING (fleet, run)
    WHERE type = 'check.done'
),

directives AS (
    SELECT fleet, seq AS directive, trigger FROM segments.entries WHERE type = 'directive.issued'
),

by_run AS (
    SELECT
        fleet,
        suite,
        trigger,
        count(*) AS checks,
        count(*) FILTER (NOT passed) AS failed,
        bool_or(seq = caught_seq) AS caught,
        bool_and(passed) FILTER (escaped) AS missed,
        sum(seconds) AS seconds
    FROM checks
    LEFT JOIN directives USING (fleet, directive)
    LEFT JOIN (SELECT fleet, run, escaped, caught_seq FROM staging.faults) USING (fleet, run)
    GROUP BY fleet, suite, trigger, run
)

SELECT
    fleet,
    suite,
    trigger,
    sum(checks)::BIGINT AS checks,
    sum(failed)::BIGINT AS failed,
    count(*) FILTER (caught) AS errors_caught,
    count(*) FILTER (missed) AS errors_missed,
    sum(seconds)::DOUBLE AS seconds,
    sum(seconds)::DOUBLE / nullif(errors_caught, 0) AS seconds_per_catch
FROM by_run
GROUP BY fleet, suite, trigger
