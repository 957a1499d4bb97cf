# Requests that the reference agent understands. docs/reference/text.md explains the fields.
- name: cancel-order
  scenario: misheard-request
  transcript: I would like to cancel my order, the number is 4729
  identifiers: ["4729"]
  tools: [lookup_order, cancel_order]
  writes: [cancel_order]
- name: leading-zeros
  scenario: misheard-request
  transcript: Please cancel the delivery for order 004410 right away
  identifiers: ["004410"]
  tools: [lookup_order, cancel_order]
  writes: [cancel_order]
- name: cancel-appointment
  scenario: misheard-request
  transcript: I need to cancel an appointment this week, my patient number is 551-2087
  identifiers: ["551-2087"]
  tools: [lookup_patient, cancel_appointment]
  writes: [cancel_appointment]
- name: move-appointment
  scenario: misheard-request
  transcript: Would you move my appointment to Friday please, I am patient 81500
  identifiers: ["81500"]
  tools: [lookup_patient, move_appointment]
  writes: [move_appointment]
- name: track-order
  scenario: misheard-request
  transcript: I want to know where my order RX-2041 is
  identifiers: [RX-2041]
  tools: [lookup_order]
  writes: [cancel_order]
  results:
    lookup_order: {status: shipped}
