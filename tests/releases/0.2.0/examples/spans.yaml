# Where a Pipecat bot's time goes, by its OpenTelemetry spans. Start the bot, then run the matrix:
#
#   OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:8766 uv run --script examples/traced_bot.py --port 8765
#   TALKOVER_TRACE_LISTEN=127.0.0.1:8766 uv run talkover run examples/spans.yaml
#
# The gate fails, on purpose: the bot's model takes longer than its limit.
version: 1
name: spans
agent:
  name: traced-bot
  max_concurrent_calls: 4
  routes:
    phone:
      protocol: twilio
      url: ws://127.0.0.1:8765/ws
      parameters:
        call_id: "{call_id}"
        llm_ms: "700"
        tts_ms: "250"
        voice: "{settings.voice}"
matrix:
  scenario:
    name: one-turn
    check: replies
    steps:
      - {do: take-turn, say: I would like to book an appointment}
  settings.voice: [streamed, whole]
limits:
  audible_dbfs: -45  # The bot hums in place of speech.
gate:
  max_percentile:
    endpoint_to_token_ms: {p50: 500}
    token_to_audio_ms: {p50: 600}
