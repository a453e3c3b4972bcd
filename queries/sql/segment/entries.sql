-- One row is an entry of the segment, with typed columns. This is the only SQL that unpacks the
-- stored JSON. A column is NULL for the types of entry that do not have it.
WITH parsed AS (
    SELECT
        json::VARCHAR AS body,
        json_transform(json, '{
            "v": "INTEGER", "fleet": "VARCHAR", "seq": "BIGINT", "id": "VARCHAR",
            "type": "VARCHAR", "run": "VARCHAR", "at": "BIGINT", "recorded_at": "BIGINT",
            "sender": "VARCHAR", "role": "VARCHAR", "mode": "VARCHAR", "cause": "VARCHAR",
            "reason": "VARCHAR", "counted": "JSON", "content": "VARCHAR",
            "facts": {
                "clock": "BIGINT", "asks": "JSON", "held": "VARCHAR", "outweighed_by": "BIGINT",
                "paths": ["VARCHAR"], "lines": "BIGINT", "deletes": "BOOLEAN", "effect": "VARCHAR"
            },
            "data": {
                "agent": "VARCHAR", "model": "VARCHAR", "task_id": "VARCHAR", "parent": "VARCHAR",
                "source": "VARCHAR", "tags": "JSON", "outcome": "VARCHAR",
                "key": "VARCHAR", "rank": "BIGINT", "owner_rank": "BIGINT",
                "action": "VARCHAR", "tool": "VARCHAR", "ok": "BOOLEAN", "exit_code": "BIGINT",
                "seconds": "DOUBLE", "calls": "BIGINT",
                "input_tokens": "BIGINT", "output_tokens": "BIGINT",
                "cache_read_tokens": "BIGINT", "cache_write_tokens": "BIGINT",
                "nano_usd": "BIGINT", "pricing": "VARCHAR", "purpose": "VARCHAR",
                "cpu_seconds": "DOUBLE", "gpu_seconds": "DOUBLE",
                "human_minutes": "DOUBLE", "minutes": "DOUBLE",
                "risk": "DOUBLE", "step": "BIGINT", "final": "BOOLEAN",
                "from_band": "VARCHAR", "to_band": "VARCHAR",
                "probability": "DOUBLE", "drawn": "BOOLEAN", "stratum": "VARCHAR",
                "sensitivity": "DOUBLE", "wrong": "BOOLEAN", "basis": "VARCHAR",
                "by": "VARCHAR", "reviewer": "VARCHAR", "kind": "VARCHAR", "onset": "JSON",
                "decision": "VARCHAR", "proposal": "BIGINT", "expires_at": "BIGINT",
                "cwd": "VARCHAR", "root": "VARCHAR", "paths": ["VARCHAR"], "lines": "BIGINT",
                "enforced": "BOOLEAN", "trigger": "VARCHAR", "directive": "BIGINT",
                "code": "VARCHAR", "tool_class": "VARCHAR", "findings": "JSON", "error": "VARCHAR",
                "suite": "VARCHAR", "passed": "BOOLEAN", "checkpoint": "VARCHAR",
                "held": "BOOLEAN", "entries": ["BIGINT"], "judge": "VARCHAR", "score": "DOUBLE", "detector": "VARCHAR",
                "branches": ["VARCHAR"], "adopted": "VARCHAR", "branch": "VARCHAR",
                "replaces": "BIGINT", "copy_of": "VARCHAR", "policy": "JSON"
            }
        }') AS e
    FROM read_ndjson_objects($lines, maximum_object_size = $longest)
)

SELECT
    e.v AS format_version,
    e.fleet,
    e.seq,
    e.id,
    e.type,
    e.run,
    -- A decision has the time of its cause, which is the last event before it. The lines are in the
    -- log's order, and $cause_times serves a decision whose cause is in an earlier segment.
    make_timestamptz(last_value(
        if(
            e.cause IS NULL,
            coalesce(e.at, e.facts.clock, e.recorded_at),
            ($cause_times::JSON::MAP(VARCHAR, BIGINT))[e.seq || ' ' || e.fleet]
        ) IGNORE NULLS
    ) OVER (ROWS UNBOUNDED PRECEDING)) AS occurred_at,
    make_timestamptz(coalesce(e.facts.clock, e.recorded_at)) AS recorded_at,
    make_timestamptz(e.recorded_at) AS stored_recorded_at,
    e.sender,
    e.role,
    e.mode,
    e.cause,
    e.reason,

    e.data.agent,
    e.data.model,
    e.data.task_id,
    e.data.parent,
    e.data.source,
    CASE json_type(e.data.tags)
        WHEN 'ARRAY' THEN e.data.tags::VARCHAR[]
        WHEN 'VARCHAR' THEN [e.data.tags ->> '$']
        WHEN 'OBJECT' THEN [
            tag.key || coalesce('=' || (nullif(tag.value::VARCHAR, 'true') ->> '$'), '')
            FOR tag IN map_entries(e.data.tags::MAP(VARCHAR, JSON))
        ]
    END AS tags,
    -- A finish that the governor held back has no outcome.
    if(e.facts.held IS NULL, e.data.outcome, NULL) AS outcome,

    e.data.key,
    e.data.rank,
    e.data.owner_rank,
    e.counted IS NOT NULL AS repeats_key,
    e.data.action,
    e.data.tool,
    e.data.ok,
    e.data.exit_code,
    -- `Entry.paths`.
    if(len(e.data.paths) > 0, e.data.paths, e.facts.paths) AS paths,
    coalesce(e.data.lines, e.facts.lines) AS lines,
    e.facts.deletes,
    e.facts.effect,
    e.data.seconds::DECIMAL(18, 6) AS seconds,

    CASE WHEN e.type = 'usage.recorded' THEN coalesce(
        e.data.calls,
        CASE WHEN e.data.model IS NOT NULL OR coalesce(
            e.data.input_tokens, e.data.output_tokens,
            e.data.cache_read_tokens, e.data.cache_write_tokens
        ) IS NOT NULL THEN 1 END
    ) END AS model_calls,
    e.data.input_tokens,
    e.data.output_tokens,
    e.data.cache_read_tokens,
    e.data.cache_write_tokens,
    e.data.nano_usd,
    CASE
        WHEN e.data.pricing IS NOT NULL THEN e.data.pricing
        WHEN e.data.nano_usd IS NULL AND greatest(
            model_calls, e.data.input_tokens, e.data.output_tokens,
            e.data.cache_read_tokens, e.data.cache_write_tokens
        ) > 0 THEN 'unknown'
    END AS pricing,
    CASE WHEN e.data.minutes IS NOT NULL AND e.type != 'reservation.settled' THEN 'review'
        WHEN e.data.judge IS NOT NULL THEN 'check'
        ELSE e.data.purpose
    END AS purpose,
    -- Fixed point, so that a sum does not depend on the order in which it is taken.
    e.data.cpu_seconds::DECIMAL(18, 6) AS cpu_seconds,
    e.data.gpu_seconds::DECIMAL(18, 6) AS gpu_seconds,
    coalesce(e.data.human_minutes, e.data.minutes)::DECIMAL(18, 6) AS human_minutes,
    (model_calls IS NOT NULL)::INTEGER
        + 2 * (e.data.input_tokens IS NOT NULL)::INTEGER
        + 4 * (e.data.output_tokens IS NOT NULL)::INTEGER
        + 8 * (e.data.cache_read_tokens IS NOT NULL)::INTEGER
        + 16 * (e.data.cache_write_tokens IS NOT NULL)::INTEGER
        + 32 * (e.data.nano_usd IS NOT NULL)::INTEGER
        + 64 * (e.data.cpu_seconds IS NOT NULL)::INTEGER
        + 128 * (e.data.gpu_seconds IS NOT NULL)::INTEGER
        + 256 * (human_minutes IS NOT NULL)::INTEGER AS amounts_given,

    e.data.risk,
    e.data.step,
    CASE WHEN e.type = 'risk.scored' THEN coalesce(e.data.final, false) END AS final,
    e.data.from_band,
    e.data.to_band,
    e.data.probability,
    e.data.drawn,
    e.data.stratum,
    coalesce(e.data.sensitivity, (e.data.policy ->> '$.audit.sensitivity')::DOUBLE) AS sensitivity,
    e.data.wrong,
    CASE WHEN e.type = 'verdict.given' THEN coalesce(e.data.basis, 'audit') END AS basis,
    coalesce(e.data.reviewer, e.data.by) AS reviewer,
    e.data.kind,
    e.data.onset ->> '$' AS onset,
    e.data.judge AS opinion_by,
    e.data.score AS opinion,
    CASE WHEN e.data.detector = 'opinions' THEN body ->> '$.data.learned' END AS judge_weights,

    e.data.decision,
    e.data.code AS gate_code,
    e.data.tool_class,
    e.data.proposal,
    e.data.cwd,
    e.data.root AS tree,
    make_timestamptz(e.data.expires_at) AS expires_at,
    CASE WHEN e.type IN ('directive.issued', 'gate.decided')
        THEN coalesce(e.data.enforced, true)
    END AS enforced,
    e.data.trigger,
    e.data.directive,
    e.data.suite,
    coalesce(e.data.findings::VARCHAR != '{}', false) AS has_findings,
    coalesce(json_exists(e.data.findings, '$.failing'), false) AS fails_for_now,
    e.data.error IS NOT NULL AS detector_failed,
    CASE WHEN e.type != 'forks.resolved' THEN e.data.passed END AS passed,
    CASE WHEN e.type = 'check.done' AND e.role != 'agent' THEN e.data.held END AS held,
    -- `Entry.failed`, to which a property test holds it.
    CASE
        WHEN e.type != 'action.done' THEN e.type = 'job.crashed' OR passed IS FALSE
        WHEN e.data.exit_code = 1 AND e.facts.asks IS NOT NULL THEN false
        ELSE NOT coalesce(e.data.ok, e.data.exit_code = 0, true)
    END AS failed,
    e.data.checkpoint,
    e.data.branches,
    coalesce(e.data.adopted, e.data.branch) AS branch,
    e.data.copy_of,
    e.content IS NOT NULL AS has_content,
    e.data.entries AS erases,
    e.data.replaces,
    e.facts.outweighed_by,
    CASE WHEN e.type = 'clock.stepped' THEN body ->> '$.data' END AS clock_step,
    e.data.policy::VARCHAR AS policy,
    body
FROM parsed
