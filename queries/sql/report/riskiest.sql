-- One row is one of a fleet's ten riskiest runs. Those that ever reached the high band come first.
SELECT fleet, unnest(riskiest, recursive := true)
FROM (
    SELECT
        fleet,
        arg_max(
            struct_pack(run, agent, risk, band, peak_band, state, outcome, reason),
            (peak_band = 'high', risk, first_seq),
            10
        ) AS riskiest
    FROM chosen_runs
    WHERE risk IS NOT NULL
    GROUP BY fleet
)
