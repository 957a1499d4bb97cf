"""Whether a reply can be read aloud as it is written."""

import re
from collections.abc import Iterator, Sequence

from scenarios.language.base import Language
from scenarios.language.questions import is_out_of_service, sentences
from scenarios.language.words import quoted
from scenarios.record.turns import Turn
from scenarios.timeline.tolerances import TOO_MANY_WORDS
from scenarios.verdict import FailureKind, Outcome, Verdict

# These tags are meant for the synthesiser.
_SSML = re.compile(
    r"</?(?:speak|break|say-as|prosody|emphasis|phoneme|sub|voice|lang|mark|spell|[psw])(?:\s[^<>]{0,300})?/?>"
)
_UNSPEAKABLE = {
    what: re.compile(pattern, re.MULTILINE)
    for what, pattern in {
        "a link in Markdown": r"\[[^\[\]\n]{1,200}\]\([^()\s]{1,500}\)",
        "a URL": r"\b(?:https?://|www\.)\S+|\b[\w-]{1,63}\.[a-z]{2,10}/[\w?#]\S*",
        "a heading": r"^ {0,3}#{1,6} .*",
        "a list marker": r"^ *(?:[-*+\u2022]|\d{1,2}[.)]) +\S.*",
        "a table": r"^ *\|.*\| *$",
        "emphasis marks": r"(?<![\w*])(\*{1,3}|_{1,2}|~~)[^\W_][^*_\n]{0,200}(?<! )\1(?!\w)"
        r"|\*\*[^*\s][^*\n]{0,200}\*\*",
        "code marks": r"`+[^`]{1,200}`",
        "an HTML tag": r"</?[a-z][a-z0-9]{0,9}(?:\s[^<>]{0,300})?/?>",
        "an emoji": "[\U0001f000-\U0001faff\u231a\u231b\u23e9-\u23fa\u2600-\u27bf\u2b50\u2b55\ufe0f]",
    }.items()
}


def judge_wording(turns: Sequence[Turn], language: Language) -> Iterator[Verdict]:
    for turn in turns:
        span = turn.start_ms, turn.end_ms
        if not turn.reply:
            reason = f"the agent said nothing after {quoted(turn.text)}. Fix: have it speak in each turn"
            yield Verdict("speakable", Outcome.INCONCLUSIVE, reason, *span)
            continue
        text = _SSML.sub(" ", turn.reply)
        longest = max((_words_in(sentence) for sentence in sentences(text, language)), default=0)
        if flaw := _flaw(text, longest):
            kind = FailureKind.UNSPEAKABLE_REPLY
            yield Verdict("speakable", Outcome.FAIL, f"the reply holds {flaw}", *span, longest, kind)
        elif is_out_of_service(text, language):
            reason = f"the agent only said {quoted(text)}. Fix: see its log for why it does not serve"
            yield Verdict("speakable", Outcome.INCONCLUSIVE, reason, *span)
        else:
            reason = f"the reply is plain text, and its longest sentence has {longest} words"
            yield Verdict("speakable", Outcome.PASS, reason, *span, longest)


def _flaw(text: str, longest: int) -> str | None:
    for what, pattern in _UNSPEAKABLE.items():
        if found := pattern.search(text):
            return f"{what}: {quoted(found[0])}"
    return f"a sentence of {longest} words" if longest >= TOO_MANY_WORDS else None


def _words_in(sentence: str) -> int:
    return sum(any(map(str.isalnum, word)) for word in sentence.split())
