name: noise-burst
description: Coughs or sneezes over a prompt; then a dog or a baby is heard, and a horn or a door.
check: ignores
also: [no-phantom-turn]
steps:
  - {do: take-turn, say: "{ask_for_long_answer}"}
  - {do: cut-in, sound: [cough, sneeze], at: {into_ms: 1000}}
  - {do: cut-in, sound: [bark, baby], prompt: same, at: {into_ms: 3200}}
  - {do: cut-in, sound: [horn, door], prompt: same, at: {into_ms: 5400}}
