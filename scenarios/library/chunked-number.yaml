name: chunked-number
description: Reads a long number in groups.
check: waits
lines:
  first_digits: My number is four one five
  middle_digits: two seven three
  last_digits: nine eight six two
steps:
  - {do: take-turn, say: ["{first_digits}", "{middle_digits}", "{last_digits}"], expect: {heard: true}}
