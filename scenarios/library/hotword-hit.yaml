name: hotword-hit
description: Says the hotword.
check: stop
steps:
  - {do: cut-in, say: "{longest_hotword}"}
