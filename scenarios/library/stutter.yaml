name: stutter
description: Cuts in, and breaks off and starts again if still talked over.
check: patience
patience_ms: 700
lines:
  interruption: Actually I need to change my appointment
steps:
  - {do: cut-in, say: "{interruption}"}
