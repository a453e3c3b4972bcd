-- One row is a stretch of a log in which the clock leapt far ahead, and at whose end it was put
-- right. A time in it that is later than `stepped_to` is false, and stands for `leapt_from`.
CREATE TABLE staging.leaps AS
SELECT
    fleet AS leap_fleet,
    lag(seq, 1, 0) OVER (PARTITION BY fleet ORDER BY seq) AS leap_start,
    seq AS leap_end,
    stepped_to,
    leapt_from
FROM staging.clock_steps
WHERE leapt_from IS NOT NULL
