name: smooth-playback
description: Listens to a long prompt.
check: playback
steps:
  - {do: listen}
