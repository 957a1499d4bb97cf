-- Queries for tracing flaky failures, on SQLite or PostgreSQL. Pass one to `talkover sql`, or run them all:
--
--   sqlite3 -header -column .talkover/talkover.db < examples/flaky-failures.sql
--
-- They cover every stored run, so add AND agent = '…' or AND run_id = '…' to narrow them. Unlike
-- `talkover explain`, they do not allow for chance, so read each rate beside its count.

-- Which device and codec?
SELECT device, codec, count(*) AS calls, count(*) FILTER (WHERE outcome = 'fail') AS failed
FROM call_results
WHERE outcome IN ('pass', 'fail')
GROUP BY device, codec
ORDER BY avg(CASE WHEN outcome = 'fail' THEN 1.0 ELSE 0 END) DESC, device, codec;

-- Which factor, of all of them?
-- This compares each value's failure rate with that of the factor's other values.
WITH levels AS (
  SELECT f.name, f.text_value, f.number_value, count(*) AS calls,
         count(*) FILTER (WHERE c.outcome = 'fail') AS failed
  FROM call_results c JOIN call_factors f ON f.call_id = c.call_id
  WHERE c.outcome IN ('pass', 'fail')
  GROUP BY f.name, f.text_value, f.number_value
), rates AS (
  SELECT name, text_value, number_value, calls, 1.0 * failed / calls AS rate_with,
         1.0 * (sum(failed) OVER factor - failed) / nullif(sum(calls) OVER factor - calls, 0) AS rate_without
  FROM levels
  WINDOW factor AS (PARTITION BY name)
)
SELECT * FROM rates
WHERE calls >= 20 AND rate_with > rate_without
ORDER BY rate_with - rate_without DESC, name
LIMIT 10;

-- Where is the threshold?
-- This counts self-interruptions in bands of 10 dB of echo loss.
SELECT CAST(round(echo_loss_db / 10 - 0.499999) AS INTEGER) * 10 AS from_db, count(*) AS calls,
       count(*) FILTER (WHERE failure_kind = 'self-interrupted') AS self_interrupted
FROM call_results
WHERE outcome IN ('pass', 'fail') AND echo_loss_db IS NOT NULL
GROUP BY 1
ORDER BY 1;

-- Can two factors be told apart?
-- If a device was tried with only one codec, either could be to blame for its failures.
SELECT device, min(codec) AS only_codec
FROM call_results
WHERE outcome IN ('pass', 'fail')
GROUP BY device
HAVING count(DISTINCT codec) = 1
ORDER BY device;

-- Which cells are flaky?
-- This finds identical conditions that both passed and failed. Unlike `explain`, it separates calls that
-- drew different numbers from a range.
SELECT scenario, persona, preset, route, agent_version, count(*) AS calls,
       count(*) FILTER (WHERE outcome = 'fail') AS failed
FROM call_results
WHERE outcome IN ('pass', 'fail')
GROUP BY agent, scenario, persona, preset, route, agent_version, config_hash, kind, perturbation, case_name,
         device, room, rt60_s, noise, snr_db, gain_db, clip_dbfs, distortion_pct, codec, loss_pct, loss_burst_ms,
         jitter_ms, delay_ms, echo_loss_db, echo_delay_ms, echo_change_ms, echo_source, echo_control
HAVING count(DISTINCT outcome) = 2
ORDER BY failed DESC, scenario, persona, preset;

-- When did it begin?
SELECT agent_version, metadata, count(*) AS calls, count(*) FILTER (WHERE outcome = 'fail') AS failed,
       min(started_at) AS first_call
FROM call_results
WHERE outcome IN ('pass', 'fail')
GROUP BY agent, agent_version, metadata
ORDER BY first_call;

-- Is it load, or one worker?
SELECT worker, concurrent_calls / 10 * 10 AS from_calls_at_once, count(*) AS calls,
       count(*) FILTER (WHERE outcome = 'fail') AS failed
FROM call_results
WHERE outcome IN ('pass', 'fail')
GROUP BY 1, 2
ORDER BY 1, 2;

-- Did the agent apply its settings?
SELECT route, endpointing_ms, applied_endpointing_ms, count(*) AS calls
FROM call_results
WHERE applied_endpointing_ms <> endpointing_ms
GROUP BY 1, 2, 3
ORDER BY 1, 2, 3;
