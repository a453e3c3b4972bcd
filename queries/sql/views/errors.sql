-- One row is a known error, at most one a run, from its onset to its discovery. The onset comes
-- from a verdict, so it and whatever is measured from it are NULL unless a verdict gave one.
CREATE VIEW errors AS
WITH history AS (
    SELECT
        fleet,
        run,
        seq,
        id,
        occurred_at,
        checkpoint,
        type,
        onset_text,
        count(*) FILTER (type = 'action.done' AND NOT repeats_key)
            OVER (PARTITION BY fleet, run ORDER BY seq) AS steps
    FROM segments.entries
    JOIN (SELECT fleet, run, onset AS onset_text FROM staging.faults) USING (fleet, run)
    WHERE role != 'governor' AND type != 'verdict.given' AND opinion_by IS NULL
),

-- An onset names an event, a checkpoint, a step or a time, tried in that order.
onsets AS (
    SELECT
        fleet,
        run,
        coalesce(
            min(seq) FILTER (id = onset_text),
            min(seq) FILTER (type = 'checkpoint.taken' AND checkpoint = onset_text),
            min(seq) FILTER (steps >= try_cast(onset_text AS BIGINT)),
            min(seq) FILTER (occurred_at >= try_cast(onset_text AS TIMESTAMPTZ))
        ) AS onset_seq
    FROM history
    GROUP BY fleet, run
),

signals AS (
    SELECT fleet, run, min(seq) AS signal_seq, arg_min(reason, seq) AS signal
    FROM band_changes
    JOIN onsets USING (fleet, run)
    JOIN (SELECT fleet, run, caught_seq FROM staging.faults) USING (fleet, run)
    WHERE
        (from_band = 'low' OR to_band = 'high') AND seq BETWEEN coalesce(onset_seq, 0) AND caught_seq
    GROUP BY fleet, run
),

marks AS (
    SELECT *
    FROM staging.faults
    JOIN onsets USING (fleet, run)
    LEFT JOIN signals USING (fleet, run)
),

positions AS (
    SELECT
        fleet,
        run,
        max(steps) FILTER (seq = onset_seq) AS onset_step,
        max(occurred_at) FILTER (seq = onset_seq) AS onset_at,
        max(steps) FILTER (seq <= signal_seq) AS signal_step,
        max(steps) FILTER (seq <= caught_seq) AS caught_step
    FROM history
    JOIN marks USING (fleet, run)
    GROUP BY fleet, run
),

wasted AS (
    SELECT fleet, run, sum(nano_usd) AS nano_usd
    FROM staging.costs
    JOIN marks USING (fleet, run)
    WHERE seq BETWEEN onset_seq AND caught_seq
    GROUP BY fleet, run
)

SELECT
    fleet,
    run,
    agent,
    kind,
    escaped,
    caught_by,
    suite,
    onset_step,
    signal_step,
    caught_step,
    if(caught_step >= onset_step, caught_step - onset_step, NULL) AS steps_meanwhile,
    staging.dollars(nano_usd) AS usd_meanwhile,
    signal,
    risk,
    peak_band,
    onset_at,
    caught_at,
    onset_seq,
    signal_seq,
    caught_seq
FROM marks
JOIN positions USING (fleet, run)
LEFT JOIN wasted USING (fleet, run)
