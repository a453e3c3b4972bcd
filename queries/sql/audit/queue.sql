-- One row is a run to audit, or with $confirm a found error that wants a second opinion.
-- The order is a shuffle of each reviewer's own: it hides the canaries, keeps two people off one
-- run, and leaves the audits that are not yet done a fair sample of the drawn.
SELECT fleet, run, ticket, name
FROM staging.tickets
WHERE
    if($confirm, unconfirmed, pending)
    AND coalesce(fleet = $fleet, true)
    AND coalesce(judged_by != $reviewer, true)
ORDER BY sha256(ticket || coalesce($reviewer, ''))
