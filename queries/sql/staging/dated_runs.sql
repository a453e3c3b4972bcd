-- One row is a run, with the one moment that puts it in a period: its delivery, or else its end,
-- or else its latest event.
CREATE VIEW staging.dated_runs AS
SELECT *, epoch_us(if(delivered, delivered_at, coalesce(finished_at, last_event_at))) AS moment
FROM staging.runs
