-- One row is a known error of $source that $fleet has no copy of yet. Those that an audit found
-- come last: they are the ones that audits can find, so they flatter the auditors.
SELECT run
FROM audits
WHERE
    fleet = $source
    AND wrong
    AND run NOT IN (SELECT copy_of FROM canaries WHERE fleet = $fleet AND copy_of IS NOT NULL)
ORDER BY basis = 'audit', NOT confirmed, sha256(run)
