-- One row is an entry that holds $text, in its content or in the name of its tool, suite, task or
-- files. With $paths, it must be of a call that wrote one of them. The newest runs come first,
-- and where a run has more than $each, its tool calls are the ones to list.
WITH names AS (
    SELECT
        fleet, seq, run, type, tool, failed,
        staging.true_time(fleet, seq, occurred_at) AS occurred_at,
        concat_ws(chr(10), tool, suite, task_id, array_to_string(paths, chr(10))) AS text
    FROM segments.entries
    WHERE
        role != 'governor' AND opinion_by IS NULL
        AND coalesce(list_contains($fleets::VARCHAR[], fleet), true)
        AND coalesce(staging.true_time(fleet, seq, occurred_at) >= make_timestamptz($since::BIGINT), true)
        AND coalesce(staging.true_time(fleet, seq, occurred_at) < make_timestamptz($until::BIGINT), true)
),

texts AS (
    SELECT fleet, seq, text, 1 AS preference FROM {texts}
    UNION ALL
    SELECT fleet, seq, text, 2 FROM names WHERE $text != ''
),

found AS (
    SELECT fleet, seq, preference, substring(text, greatest(place - $around, 1), $length) AS text,
        least(place - 1, $around) AS place
    FROM (
        SELECT *, if($match_case, strpos(text, $text), strpos(lower(text), lower($text))) AS place
        FROM texts
    )
    WHERE place > 0
),

written AS MATERIALIZED (
    SELECT fleet, seq, any_value(proposal) AS proposal, string_agg(path, ' ' ORDER BY path) AS text
    FROM files
    WHERE $paths::VARCHAR[] IS NOT NULL AND path IN (SELECT unnest($paths::VARCHAR[]))
    GROUP BY fleet, seq
),

matches AS (
    SELECT fleet, seq, arg_min(text, preference) AS text, arg_min(place, preference) AS place
    FROM found
    WHERE $paths::VARCHAR[] IS NULL OR (fleet, seq) IN (
        SELECT (fleet, unnest([seq, proposal])) FROM written
    )
    GROUP BY fleet, seq
    UNION ALL
    SELECT fleet, seq, text, 0 FROM written WHERE $text = ''
),

counted AS (
    SELECT
        fleet, run, seq, type, tool, failed, occurred_at, agent, matches.text, place,
        row_number() OVER (PARTITION BY fleet, run ORDER BY tool IS NULL, seq) AS nth,
        count(*) OVER (PARTITION BY fleet, run) AS in_run,
        max(occurred_at) OVER (PARTITION BY fleet, run) AS latest,
        count(*) OVER () AS all_entries
    FROM matches
    JOIN names USING (fleet, seq)
    JOIN (SELECT fleet, run, agent FROM staging.runs) USING (fleet, run)
),

ranked AS (
    SELECT
        *,
        dense_rank() OVER (ORDER BY latest DESC, fleet, run) AS nth_run,
        count(*) FILTER (nth = 1) OVER () AS all_runs
    FROM counted
)

SELECT * EXCLUDE (nth, nth_run, latest)
FROM ranked
WHERE coalesce(nth_run <= $runs::BIGINT, true) AND coalesce(nth <= $each::BIGINT, true)
ORDER BY nth_run, seq
