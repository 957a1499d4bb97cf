"""The rules by which the timeline decides how speech ended, and what part it played."""

from enum import StrEnum


class Rule(StrEnum):
    """Its value is its name. `told` completes a reason."""

    told: str

    def __new__(cls, name: str, told: str = "") -> "Rule":
        rule = str.__new__(cls, name)
        rule._value_, rule.told = name, told
        return rule

    # How speech ended
    CLEARED = "cleared", "it cleared playback mid-utterance"
    BROKE_OFF = "broke-off", "its audio broke off mid-sound"
    FADED_OUT = "faded-out", "its audio faded out faster than its speech ever dies away"
    SHORT_OF_CONTROLS = "short-of-controls", "it goes on for longer in the control calls"
    FAR_TOO_SHORT = "far-too-short", "it lasted far less long than in any control call"
    SAME_DELAY = "same-delay", "it fell silent early, as soon after the caller as in a control call"
    TRACED_CUT = "traced-cut", "its trace says that it was interrupted"
    TRACED_PAUSE = "traced-pause", "its trace says that the prompt went on"
    ENDS_AS_CONTROLS = "ends-as-controls", "it ends here in the control calls too"
    PAUSES_AS_CONTROLS = "pauses-as-controls", "it goes on as in the control calls"
    ALREADY_SENT = "already-sent", "it had sent this ending before the caller began"
    NO_CLEAR = "no-clear", "it sent no clear, as it does when it stops"
    DIED_AWAY = "died-away", "it died away as speech does"
    LOWERED = "lowered", "it only lowered its voice"
    STALLED = "stalled", "it broke off with no clear, and went on from the same place"
    # Where playback dropped out
    MID_WORD_GAP = "mid-word-gap", "speech ran straight into the gap and straight out of it"
    RAN_DRY = "ran-dry", "playback ran dry where the speech had not paused"
    # What part it played
    FIRST_SPEECH = "first-speech", "it came before the caller had spoken"
    AFTER_TURN = "after-turn", "it followed the caller's turn"
    BEFORE_ANSWER = "before-answer", "it was short, and more followed"
    KNOWN_FILLER = "known-filler", "it is what the agent says while it looks something up"
    UNPROMPTED = "unprompted", "it broke a silence in which the caller had said nothing"
    KNOWN_IDLE = "known-idle", "it is what the agent says to a silent caller"
    IDLE_WORDS = "idle-words", "it asks whether the caller is there"
    IDLE_TIMER = "idle-timer", "it came when the agent's idle timer ran out"
    SPLICED = "spliced", "it takes up the audio where that was cut"
    SAME_AUDIO = "same-audio", "it is the same audio again"
    SAME_TEXT = "same-text", "its trace gives the same text again"
