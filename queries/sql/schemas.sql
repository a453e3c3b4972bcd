-- What every other file takes for granted.
CREATE SCHEMA segments;
CREATE SCHEMA staging;

-- The columns of a cost that add up, for `sum(COLUMNS(staging.amounts()))`.
CREATE MACRO staging.amounts() AS [
    'tool_calls', 'model_calls',
    'input_tokens', 'output_tokens', 'cache_read_tokens', 'cache_write_tokens',
    'nano_usd', 'cpu_seconds', 'gpu_seconds', 'human_minutes'
];

-- A run's tags, with later ones in place of those that have the same names.
CREATE MACRO staging.overlaid(tags, later, names) AS if(
    later IS NULL,
    tags,
    list_concat(list_filter(tags, lambda tag: split_part(tag, '=', 1) NOT IN names), later)
);

-- A risk with so much added to its log-odds.
CREATE MACRO staging.shifted(risk, shift) AS
    if(shift IS NULL, risk, risk / (risk + (1 - risk) * exp(-shift)));

-- The counts of a group of `staging.faults`, which `unnest` makes columns.
CREATE MACRO staging.fault_counts(has_escaped, peak_band) AS {
    caught: count(*) FILTER (NOT has_escaped),
    escaped: count(*) FILTER (has_escaped),
    escaped_unsignalled: count(*) FILTER (has_escaped AND peak_band = 'low')
};

-- Fixed point, so that a user's own sums of money are exact.
CREATE MACRO staging.dollars(nano_usd) AS nano_usd::DECIMAL(28, 0) * 0.000000001
