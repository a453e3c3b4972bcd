-- One row is a fleet's runs in one state, band and highest band.
SELECT fleet, state, outcome, band, peak_band, count(*) AS runs
FROM staging.runs
GROUP BY ALL
