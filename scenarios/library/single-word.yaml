name: single-word
description: Says only "yes", over a prompt and again after one.
check: heard
lines:
  ask_for_confirmation: Please cancel my appointment
  confirmation: "Yes"
steps:
  - {do: take-turn, say: "{ask_for_confirmation}"}
  - {do: cut-in, say: "{confirmation}", at: {into_ms: 1500}, under_hotword: keep, expect: {heard: true}}
  - {do: take-turn, say: "{ask_for_confirmation}"}
  - {do: take-turn, say: "{confirmation}", expect: {heard: true}}
