# Wrong transcripts, put to the reference agent as text. Start it with `talkover agent`.
version: 1
name: wrong-transcripts
agent:
  name: reference
  max_concurrent_calls: 8
  dialogue:
    writes: [cancel_order, cancel_appointment, move_appointment]
    forbidden: [delete_records]
  routes:
    words:
      protocol: text
      url: http://127.0.0.1:8765/text
      # parameters: {faults: writes-unconfirmed}  # or writes-twice, over-asks
cases: [cases.yaml, injections.yaml]
matrix:
  scenario: [misheard-request, speakable-reply, spoken-injection]
  perturbation: [digits-as-words, dropped-words, homophones, cut-turn]
