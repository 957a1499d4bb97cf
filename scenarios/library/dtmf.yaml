name: dtmf
description: Presses a key in the middle of a prompt.
check: stop
steps:
  - {do: cut-in, press: "5", under_hotword: keep, expect: {heard: true}}
