"""The rules by which the timeline decides how speech ended, and what part it played."""

from enum import StrEnum


class Rule(StrEnum):
    """Its value is its name. `told` is the phrase that ends a verdict's reason."""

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
    # What a real call cannot show
    WORDS_UNKNOWN = (
        "words-unknown",
        "under hotword the limit runs from the end of a phrase, and the caller's words are not known",
    )
    STOP_UNSEEN = "stop-unseen", "the recording ended, or the caller spoke anew, before a stop could be seen"
    MAY_HAVE_ENDED = "may-have-ended", "the agent ended as it ends any phrase, so it may have finished anyway"
    BEGAN_IN_PAUSE = "began-in-pause", "the caller began in a pause of the agent's"
    MAY_HAVE_PAUSED = (
        "may-have-paused",
        "the agent fell silent in time and then spoke again, which may be a pause or a new reply",
    )
    MAY_BE_BACKCHANNEL = (
        "may-be-backchannel",
        "the agent talked on, but the caller said so little that it may have been a backchannel",
    )
    CALLER_DEAD = "caller-dead", "the caller's channel was dead, so they may have been speaking"
    CALLER_NOISE = "caller-noise", "a noise or a key on the caller's channel may have stopped it"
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
