-- One row is the draw of a run in one of these fleets. Its `position` is uniform, and under 1 if it
-- was drawn at delivery. `least` is the lowest probability of late, which a top-up raises, with the
-- others in proportion. A run that had no chance is topped up as if from 10%.
CREATE MACRO staging.draws(names) AS TABLE
SELECT
    fleet,
    run,
    drawn_seq,
    if(probability > 0, probability, 0.1) AS base,
    (probability > 0)::DOUBLE AS first_reach,
    draw_value / base AS "position",
    min(base) OVER (PARTITION BY fleet ORDER BY drawn_seq ROWS 99 PRECEDING) AS "least"
FROM segments.runs
WHERE drawn_seq IS NOT NULL AND fleet IN (SELECT unnest(names))
