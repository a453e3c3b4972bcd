-- One row is a judge in one round of learning. A score adds `weight * (score - centre)` to the
-- log-odds of a run's risk.
CREATE VIEW staging.judge_weights AS
SELECT fleet, seq, unnest(
    from_json(
        judge_weights -> '$.judges',
        '[{"judge": "VARCHAR", "weight": "DOUBLE", "centre": "DOUBLE"}]'
    ),
    recursive := true
)
FROM segments.milestones
WHERE judge_weights IS NOT NULL
