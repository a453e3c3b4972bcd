-- One row is a run to audit, or with $confirm a found error that wants a second opinion.
-- All reviewers follow one random order, which a certificate relies on. Each has a shuffle of their
-- own within a batch, to keep two people off one run. No batch may exceed `watch.PASSED_AFTER`.
WITH batches AS (
    SELECT fleet, if(count(DISTINCT judge) > 1, 32, 8) AS batch
    FROM staging.verdicts
    WHERE basis = 'audit'
    GROUP BY fleet
)

SELECT fleet, run, ticket, name
FROM staging.tickets
LEFT JOIN staging.queue_order USING (fleet, run)
LEFT JOIN batches USING (fleet)
WHERE
    if($confirm, unconfirmed, pending)
    AND coalesce(fleet = $fleet, true)
    AND coalesce(judged_by != $reviewer, true)
ORDER BY
    if($confirm, 0, place - place % coalesce(batch, 8)), sha256(ticket || coalesce($reviewer, ''))
