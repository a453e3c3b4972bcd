-- One row is an entry of one of $runs, as the few numbers of it that an `Outline` holds.
SELECT
    seq,
    epoch_us(occurred_at) AS micros,
    members.member::INTEGER - 1 AS run,
    coalesce(list_position($types, type), 0)::SMALLINT AS type,
    cause IS NULL AS is_event,
    type = 'action.done' AND NOT repeats_key AS is_step,
    failed,
    enforced IS FALSE AS unenforced,
    coalesce(risk, 0) AS risk,
    coalesce(step, 0)::INTEGER AS scored_step,
    CASE type
        WHEN 'action.done' THEN effect = 'irreversible'
        WHEN 'check.done' THEN failed
        WHEN 'gate.decided' THEN gate_code != 'permitted' OR tool_class = 'irreversible'
        WHEN 'detector.reported' THEN detector_failed
        WHEN 'directive.issued' THEN kind NOT IN ('check', 'throttle')
        ELSE type NOT IN ('message.sent', 'action.proposed', 'value.observed', 'checkpoint.taken')
    END IS TRUE AS notable,
    -- It changed the world, failed or was delivered.
    CASE type
        WHEN 'action.done' THEN len(paths) > 0 OR failed OR effect = 'irreversible'
        WHEN 'gate.decided' THEN decision = 'allow' AND tool_class = 'irreversible'
        WHEN 'run.finished' THEN outcome = 'delivered'
        ELSE type = 'claim.made'
    END IS TRUE AS consequential,
    (type = 'directive.issued' AND kind != 'check') IS TRUE AS steers
FROM segments.entries
JOIN unnest($runs::VARCHAR[]) WITH ORDINALITY AS members(name, member) ON run = members.name
WHERE fleet = $fleet AND seq >= $start AND seq < $stop
