-- The row that would take a sum out of its range is the dead letter, also where rows are summed before an exchange.

SET 'table.exec.mini-batch.enabled' = 'true';

CREATE TABLE events (k STRING, v BIGINT) WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json');
CREATE TABLE totals (k STRING PRIMARY KEY NOT ENFORCED, total BIGINT, least BIGINT)
  WITH ('connector' = 'upsert-kafka', 'topic' = 'totals', 'key.format' = 'raw', 'value.format' = 'csv');

INSERT INTO totals SELECT k, SUM(v), MIN(v) FROM events GROUP BY k;

-- given events
-- {"k":"a","v":2}
-- {"k":"b","v":5}
-- {"k":"b","v":-1}
-- {"k":"a","v":9223372036854775804}
-- {"k":"b","v":3}
-- {"k":"a","v":2}
-- {"k":"a","v":1}

-- expect table totals
-- a => a,9223372036854775807,1
-- b => b,7,-1

-- expect rows dead-letter
-- @logmill.error=overflows {"k":"a","v":2}
