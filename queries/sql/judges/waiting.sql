-- One row is a run that $judge has yet to score as it stands. Runs under way come first, and get
-- one opinion in each band. Delivered runs follow in an order that knows nothing of risk, draws or
-- verdicts, so that wherever judging stops, those with an opinion are a fair sample.
WITH entered AS (
    SELECT fleet, run, to_band AS band, min(seq) AS entered_seq
    FROM segments.milestones
    WHERE type = 'band.changed'
    GROUP BY fleet, run, to_band
),

wanted AS (
    SELECT
        fleet,
        run,
        delivered,
        if(delivered, delivered_seq, entered_seq) AS after_seq,
        sha256(concat_ws(chr(10), $salt, fleet, run)) AS lot
    FROM staging.runs
    LEFT JOIN entered USING (fleet, run, band)
    WHERE coalesce(fleet = $fleet, true) AND if(
        delivered,
        coalesce(delivered_at >= $since::TIMESTAMPTZ, true)
            AND ('0x' || left(lot, 8))::BIGINT < $share * 4294967296.0::DOUBLE,
        state IN ('running', 'paused') AND mode != 'imported'
            AND list_contains($bands::VARCHAR[], band)
            AND coalesce(last_event_at >= $since::TIMESTAMPTZ, true)
    )
)

SELECT wanted.fleet, wanted.run, count(answers.seq) AS failures
FROM wanted
LEFT JOIN (FROM staging.judge_answers WHERE judge = $judge) AS answers
    ON wanted.fleet = answers.fleet AND wanted.run = answers.run AND answers.seq > after_seq
GROUP BY wanted.fleet, wanted.run, delivered, lot
HAVING count(score) = 0
ORDER BY delivered, lot
