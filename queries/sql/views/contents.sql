-- One row is the content of an entry, unless it was redacted. JSON in SQL cannot hold a lone
-- surrogate, so `content` spells one out; `exact` is JSON text that gives every character back.
CREATE VIEW contents AS
SELECT
    fleet, seq, run, id, type, content::JSON AS content, coalesce(exact, content) AS exact,
    command, text
FROM segments.contents
