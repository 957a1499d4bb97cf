name: silent-caller
description: Says nothing through a long prompt, while the path echoes it back.
check: completes
also: [no-phantom-turn]
steps:
  - {do: listen}
