-- A time in an entry, put right if the clock had leapt ahead. The leaps are one list, since a join
-- would reorder a view's rows. Where there is none, `Catalog` makes this the time itself.
SET VARIABLE leaps = (SELECT list(leaps) FROM staging.leaps);

CREATE MACRO staging.true_time(in_fleet, at_seq, written) AS coalesce(
    list_extract(
        [
            leap.leapt_from FOR leap IN getvariable('leaps')
            IF leap.leap_fleet = in_fleet
                AND at_seq >= leap.leap_start
                AND at_seq < leap.leap_end
                AND written > leap.stepped_to
        ],
        1
    ),
    written
)
