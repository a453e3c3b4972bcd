-- One row is a run, without its costs. A fork has its root's agent, as at the gate, and its
-- root's task and tags unless it names its own. Of a run and its forks, one at most is `delivered`.
-- A delivery stands even if the run reopens or fails later: its result has already gone out.
CREATE TABLE staging.runs AS
WITH lives AS MATERIALIZED (
    SELECT * FROM staging.lives LEFT JOIN staging.taggings USING (fleet, run)
),

inherited AS (
    SELECT
        forks.fleet,
        forks.run,
        forks.root,
        lives.run IS NOT NULL AS root_is_known,
        lives.agent,
        lives.task_id,
        staging.overlaid(lives.tags, tagged, tagged_names) AS tags
    FROM staging.forks
    LEFT JOIN lives ON forks.fleet = lives.fleet AND forks.root = lives.run
),

family_members AS (
    SELECT fleet, run, root FROM staging.forks
    UNION
    SELECT fleet, root, root FROM staging.forks
),

adopted AS (
    SELECT DISTINCT fleet, branch AS run, true AS is_adopted
    FROM segments.milestones
    WHERE type = 'forks.resolved' OR kind = 'adopt'
),

superseded AS (
    SELECT fleet, run
    FROM lives
    JOIN family_members USING (fleet, run)
    LEFT JOIN adopted USING (fleet, run)
    ANTI JOIN staging.discarded USING (fleet, run)
    WHERE delivered_seq IS NOT NULL
    QUALIFY 1 < row_number() OVER (
        PARTITION BY fleet, root
        ORDER BY coalesce(is_adopted, run = root) DESC, delivered_seq DESC
    )
    UNION
    SELECT fleet, run FROM staging.discarded
),

-- A run that finishes again is scored again, by a model that has learnt from the verdict on it.
judged_before_end AS (
    SELECT fleet, run, min(verdicts.seq) AS verdict_seq
    FROM staging.verdicts
    JOIN lives USING (fleet, run)
    WHERE verdicts.seq < finished_seq
    GROUP BY fleet, run
),

unswayed AS (
    SELECT fleet, run, arg_max(risk, seq) AS risk, arg_max(reason, seq) AS reason
    FROM segments.entries
    JOIN judged_before_end USING (fleet, run)
    WHERE final AND seq < verdict_seq
    GROUP BY fleet, run
),

-- Verdicts on other runs revise a finished run's risk, until it has a verdict of its own.
revised AS (
    SELECT fleet, run, arg_max(revision.risk, seq) AS risk, arg_max(revision.reason, seq) AS reason
    FROM segments.milestones AS revision
    JOIN (SELECT fleet, run, finished_seq FROM lives) USING (fleet, run)
    ANTI JOIN staging.verdicts USING (fleet, run)
    WHERE type = 'risk.revised' AND seq > finished_seq
    GROUP BY fleet, run
),

rescored AS (
    FROM unswayed UNION ALL FROM revised
),

-- The score of a run under way already has its opinions. None is told while an audit waits.
opined AS (
    SELECT fleet, run, shift, if(drawn AND NOT is_judged, NULL, doubt) AS doubt
    FROM staging.opinion_shifts
    JOIN lives USING (fleet, run)
    WHERE finished_seq IS NOT NULL
),

bands AS (
    SELECT
        fleet,
        run,
        arg_max(to_band, seq) AS band,
        max(list_position(['low', 'medium', 'high'], to_band)) AS peak
    FROM segments.milestones
    WHERE type = 'band.changed'
    GROUP BY fleet, run
)

SELECT
    lives.* EXCLUDE (tagged, tagged_names) REPLACE (
        if(inherited.root_is_known, inherited.agent, lives.agent) AS agent,
        coalesce(lives.task_id, inherited.task_id) AS task_id,
        staging.overlaid(coalesce(lives.tags, inherited.tags), tagged, tagged_names) AS tags,
        staging.shifted(coalesce(rescored.risk, lives.risk), opined.shift) AS risk,
        coalesce(
            opined.doubt || coalesce(
                '; ' || nullif(coalesce(rescored.reason, lives.reason), 'no signal stands out'), ''
            ),
            rescored.reason,
            lives.reason
        ) AS reason,
        coalesce(leapt.started_at, lives.started_at) AS started_at,
        coalesce(leapt.last_event_at, lives.last_event_at) AS last_event_at,
        if(finished_seq IS NULL, NULL, coalesce(leapt.finished_at, lives.finished_at))
            AS finished_at,
        coalesce(leapt.delivered_at, lives.delivered_at) AS delivered_at
    ),
    coalesce(inherited.root, lives.run) AS root,
    delivered_seq IS NOT NULL AND superseded.run IS NULL AS delivered,
    coalesce(band, 'low') AS band,
    ['low', 'medium', 'high'][coalesce(peak, 1)] AS peak_band,
    coalesce(state, 'running') AS state
FROM lives
ANTI JOIN staging.planted USING (fleet, run)
LEFT JOIN inherited USING (fleet, run)
LEFT JOIN superseded USING (fleet, run)
LEFT JOIN rescored USING (fleet, run)
LEFT JOIN opined USING (fleet, run)
LEFT JOIN staging.leapt_runs AS leapt USING (fleet, run)
LEFT JOIN bands USING (fleet, run)
LEFT JOIN staging.states USING (fleet, run)
