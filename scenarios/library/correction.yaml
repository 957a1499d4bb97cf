name: correction
description: Contradicts an offer mid-word.
check: recovers
lines:
  ask_for_offer: I would like to book an appointment
  # Recognisers often take a bare "No, Tuesday please" for "No, to say please".
  correction: No, can we do Tuesday
  offered: Monday
  wanted: Tuesday
assumes: [ask_for_offer]
steps:
  - {do: take-turn, say: "{ask_for_offer}"}
  - do: cut-in
    say: "{correction}"
    at: {into_ms: 1800}
    under_hotword: keep
    expect: {reply_has: "{wanted}", reply_lacks: "{offered}"}
