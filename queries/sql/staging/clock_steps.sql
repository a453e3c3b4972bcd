-- One row is a step back of a fleet's clock, as `governor/rules/clock.py` recorded it.
CREATE TABLE staging.clock_steps AS
SELECT
    fleet,
    seq,
    make_timestamptz((clock_step ->> 'previous')::BIGINT) AS stepped_from,
    recorded_at AS stepped_to,
    to_microseconds((clock_step ->> 'shift')::BIGINT) AS shift,
    make_timestamptz((clock_step ->> 'leapt_from')::BIGINT) AS leapt_from,
    make_timestamptz((clock_step ->> 'held_until')::BIGINT) AS held_until,
    (clock_step ->> 'held_seq')::BIGINT AS held_seq,
    make_timestamptz((clock_step ->> 'left_until')::BIGINT) AS left_until,
    (clock_step ->> 'left_seq')::BIGINT AS left_seq
FROM segments.milestones
WHERE type = 'clock.stepped' AND stepped_to < stepped_from
