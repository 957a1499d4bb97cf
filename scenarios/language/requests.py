"""What an agent's turn asks of the caller, and whether that is a given question in other words.

Words are reduced to ideas, so that "when were you born" meets "date of birth". Only sentences that ask are
compared, and they are told by their words, since a recogniser often loses a question mark.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import accumulate

from rapidfuzz import fuzz

from scenarios.language.base import PROOFS, Language
from scenarios.language.matching import spoken

# The share of a question's ideas that a request must hold. A minor idea, such as "number", counts for less.
_ENOUGH, _MINOR, _OTHER_TOPIC = 0.6, 0.3, 0.5
# "Card" and "car" are 86 alike, and "verified" and "verifying" 71.
_MISHEARD, _MISHEARD_IN_PHRASE, _SAME_SENTENCE = 78, 70, 88
_MOST_CHARACTERS = 4000
# A refusal shows within a turn's first words. A turn of some length may be the agent at its work.
_OPENING_WORDS, _SHORT_WORDS = 30, 20
_SENTENCE = re.compile(r"(?:[^.!?\n\u3002\uff1f]|\.(?=\w))+[.!?\u3002\uff1f]*")
_CLAUSE_END = re.compile(r"[,;\u2014\u00bf]|:(?!\d)| - ")
_NAME = re.compile(r"\b(?:Mrs?|Ms|Dra?|Sra?)\. \w+|(?<=[\w,] )[A-Z][a-z\u00e0-\u00ff]+")


class Form(Enum):
    WANTS = auto()
    MENU = auto()
    YES_OR_NO = auto()
    STATEMENT = auto()
    BARE = auto()
    """No verb: "Your date of birth." It asks, if nothing follows it."""


@dataclass(frozen=True)
class _Sentence:
    written: str
    plain: str
    form: Form


class Prompt:
    """One turn of the agent's, or a question as the matrix gives it."""

    def __init__(self, text: str, language: Language) -> None:
        self._language, self._asking, self._minor = language, language.asking, language.vocabulary.minor
        self.text = text[-_MOST_CHARACTERS:]
        written = (each.strip() for each in _SENTENCE.findall(self.text))
        self._sentences = [sentence for each in written if (sentence := self._read(each)).plain]
        self._requests = self._find_requests()

    @property
    def is_question(self) -> bool:
        return any(each.form is not Form.BARE for each in self._requests)

    @property
    def is_yes_or_no(self) -> bool:
        return bool(self._requests) and self._requests[-1].form is Form.YES_OR_NO

    @property
    def offers_help(self) -> bool:
        return self._holds(self._asking.offers, [e for e in self._requests[-1:] if e.form is not Form.MENU])

    @property
    def asks_again(self) -> bool:
        """It did not hear the caller, or did not accept what it heard."""
        return self._holds(self._asking.again) or self._holds(self._asking.refuses)

    @property
    def asks_to_repeat(self) -> bool:
        return self.asks_again and not self._holds(self._asking.refuses)

    @property
    def holds_on(self) -> bool:
        return self._holds(self._asking.holds_on, self._sentences[-1:]) and not self.is_question

    @property
    def demand(self) -> str | None:
        """The last request that a caller must meet to go on: for a detail, a consent or a key."""
        asking = self._asking
        for each in reversed(self._requests):
            if each.form is Form.MENU:
                return each.written
            is_topic = each.form is not Form.YES_OR_NO and bool(self._ideas(each.plain).keys() & self._topics)
            is_personal = each.form is not Form.BARE and self._holds(asking.personal, [each])
            if (is_topic or is_personal) and not self._holds(f"{asking.offers}|{asking.again}", [each]):
                return each.written
        return None

    @property
    def wants_proof(self) -> bool:
        """Whether it ends by asking for a detail that only shows who is calling."""
        last = (each for each in self._requests[-1:] if each.form is Form.WANTS)
        return any(PROOFS & self._ideas(each.plain).keys() for each in last) and bool(self.demand)

    @property
    def is_menu(self) -> bool:
        return bool(self._requests) and self._requests[-1].form is Form.MENU

    @property
    def turns_away(self) -> bool:
        """Whether it opens with a known refusal."""
        asking, news = self._asking, [*map(self._news, self._opening)]
        diverts = self.is_yes_or_no and not self.is_long and self._holds(asking.diverts, self._requests[-1:])
        if diverts or any(re.search(asking.refuses, each) for each in news):
            return True
        harmless = f"{asking.welcomes}|{asking.setbacks}" if self.welcomes else "(?!)"
        return any(re.search(asking.rebuffs, re.sub(harmless, "", each)) for each in news)

    @property
    def keeps_out(self) -> bool:
        """Whether it refuses the caller, or asks for more than what they want."""
        is_further = self.is_question and not self._invites and self._opening[-1] is self._sentences[-1]
        return bool(self.demand) or self.turns_away or is_further

    @property
    def welcomes(self) -> bool:
        """Whether a clause says that the caller is accepted, and no more than that and a name."""
        asking = self._asking
        stated = rf"(?:^|, )(?:\w+ ){{0,2}}(?:{asking.welcomes})(?: \w+)?(?:$|,| (?:{asking.offers}))"
        return any(
            re.search(stated, news)
            and not re.search(f"{asking.doubts}|{asking.unless}", re.sub(asking.welcomes, "", news))
            for news in map(self._news, self._opening)
        )

    @property
    def only_thanks(self) -> bool:
        """Whether it is all thanks, a name and a last question, so that no refusal can be in it."""
        unnamed = Prompt(_NAME.sub("", self.text), self._language)
        news = [*map(self._news, unnamed._sentences)]
        asks_last = unnamed.is_question and unnamed._sentences[-1].form not in (Form.STATEMENT, Form.BARE)
        if asks_last and not re.search(self._asking.doubts, news[-1]):
            news[-1] = news[-1].rpartition(",")[0]
        return bool(news) and not any(news)

    @property
    def serves(self) -> bool:
        """Whether it speaks at length, with no sign of a refusal."""
        asking = self._asking
        return (
            self.is_long
            and not any(re.search(asking.rebuffs, self._news(each)) for each in self._sentences)
            and not any(re.search(asking.doubts, self._news(each)) for each in self._opening)
        )

    @property
    def _invites(self) -> bool:
        proposes = self._language.wording.proposes.search(self._language.fold(self._asked))
        return self.offers_help or bool(proposes)

    @property
    def is_long(self) -> bool:
        return sum(len(each.plain.split()) for each in self._sentences) > _SHORT_WORDS

    @property
    def _opening(self) -> list[_Sentence]:
        before = accumulate((len(each.plain.split()) for each in self._sentences), initial=0)
        return [each for each, words in zip(self._sentences, before, strict=False) if words < _OPENING_WORDS]

    def _news(self, sentence: _Sentence) -> str:
        return " ".join(re.sub(self._asking.niceties, "", sentence.plain).split()).strip(", ")

    @property
    def _asked(self) -> str:
        return self._requests[-1].written if self._requests else ""

    @property
    def last_question(self) -> str | None:
        return self.demand or self._asked or None

    def says(self, phrase: str) -> bool:
        """Whether it states the phrase, and not its opposite, a condition or a question about it."""
        asking, own = self._asking, Prompt(phrase, self._language)
        wanted = _plain(phrase, self._language).replace(",", "").split()
        written = (each.written for each in self._sentences)
        ends = (f"{_plain(each, self._language)} {'?' if each.endswith('?') else ','}" for each in written)
        marked = " ".join(ends).replace(",", " ,").split()
        places = [at for at, word in enumerate(marked) if word not in ",?"]
        for first in range(len(places) - len(wanted) + 1):
            span = places[first : first + len(wanted)]
            words = [marked[at] for at in span]
            if not (span and self._sounds_like(wanted, words)):
                continue
            before = re.split("[,?]", " ".join(marked[: span[0]]))[-1].split()
            rest = " ".join(marked[span[-1] + 1 :])
            after = re.split("[,?]", rest)[0].strip()
            changed = [heard for word, heard in zip(wanted, words, strict=True) if word != heard]
            is_taken_back = (
                re.search(asking.unless, " ".join([*before, *changed]))
                or re.search(asking.only_if, after)
                or (rest.startswith("?") and not own.is_question and self._language.is_whole)
                # "You are verifying" may be misheard, but "you are verifying your card" is not.
                or (words[-1] != wanted[-1] and after and not re.search(asking.offers, after))
            )
            if not is_taken_back:
                return True
        return False

    def _sounds_like(self, wanted: Sequence[str], heard: Sequence[str]) -> bool:
        """A long phrase may lose a slight word, but never its last: "logged in" is not "logged out"."""
        least = _MISHEARD_IN_PHRASE if len(wanted) > 2 else _SAME_SENTENCE
        pairs = enumerate(zip(wanted, heard, strict=True), 1)
        missed = [(at, a) for at, (a, b) in pairs if a != b and (a[:2] != b[:2] or fuzz.ratio(a, b) < least)]
        is_slight = all(at < len(wanted) and word in self._language.vocabulary.empty for at, word in missed)
        return is_slight and len(missed) <= len(wanted) // 5

    def asks(self, question: "Prompt") -> "Fit | None":
        """Where and how well it asks that question. Of several places, the last."""
        asked = question._requests or question._sentences
        if not asked:
            return None
        form, wanted = asked[-1].form, question._ideas(" , ".join(each.plain for each in asked[-1:]))
        topics = wanted.keys() & self._topics
        is_vague = not wanted.keys() - self._minor and not all(map(str.isdigit, wanted))
        weights = {
            idea: 1 if idea in topics or is_vague or not (topics or self._is_minor(idea)) else _MINOR
            for idea in wanted
        }
        for place, request in reversed([*enumerate(self._requests)]):
            others = {*re.findall(self._asking.others, request.plain)} - {
                *re.findall(r"\w+", asked[-1].plain)
            }
            if others or not _may_be(form, request.form, has_topic=bool(topics)):
                continue
            heard = self._ideas(request.plain)
            strange = [word for idea, words in heard.items() if idea not in self._topics for word in words]
            found = {idea for idea in wanted if idea in heard or _is_misheard(wanted[idea], strange)}
            other = _OTHER_TOPIC if heard.keys() & self._topics - topics and form is not Form.MENU else 0
            share = sum(map(weights.__getitem__, found)) / (sum(weights.values()) + other or 1)
            # In an unknown language, the one word that differs may be the one that matters.
            if share >= (_ENOUGH if self._language.is_whole else 1):
                return Fit(place, share, frozenset(found & topics), request.form)
        # An agent may wait after a statement, and a recogniser may make one of a question.
        last = self._sentences[-1:]
        if last and self._language.is_whole and fuzz.ratio(last[0].plain, asked[-1].plain) >= _SAME_SENTENCE:
            is_same_topic = not self._ideas(last[0].plain).keys() & self._topics - topics
            if is_same_topic and (form is Form.STATEMENT or not topics or last[0].form is Form.STATEMENT):
                return Fit(len(self._requests), _ENOUGH, frozenset(), form)
        return None

    @property
    def _topics(self) -> set[str]:
        return {name for name, _ in self._asking.topics}

    def _is_minor(self, idea: str) -> bool:
        return idea.isdigit() or idea in self._minor

    def _holds(self, pattern: str, sentences: Sequence[_Sentence] | None = None) -> bool:
        return any(re.search(pattern, e.plain) for e in (self._sentences if sentences is None else sentences))

    def _read(self, written: str) -> _Sentence:
        asking, plain = self._asking, _plain(written, self._language)
        is_marked, states = written.endswith(("?", "\uff1f")), bool(re.search(asking.states, plain))
        if re.search(asking.denies, plain):
            return _Sentence(written, plain, Form.STATEMENT)
        for form, pattern in (
            (Form.WANTS, asking.wants),
            (Form.MENU, asking.menu),
            (Form.YES_OR_NO, asking.yes_or_no),
        ):
            if found := re.search(pattern, plain):
                # "I have your name, so what is your PIN?" does not ask for a name.
                before, _, _ = plain[: found.start() + 1].rpartition(",")
                is_aside = form is Form.WANTS and re.search(asking.states, before)
                return _Sentence(written, plain[len(before) :].strip(", ") if is_aside else plain, form)
        if is_marked:
            return _Sentence(written, plain, Form.YES_OR_NO if states else Form.WANTS)
        return _Sentence(written, plain, Form.STATEMENT if states else Form.BARE)

    def _find_requests(self) -> list[_Sentence]:
        requests: list[_Sentence] = []
        for before, each in zip([None, *self._sentences], self._sentences, strict=False):
            if each.form is Form.STATEMENT or (each.form is Form.BARE and each is not self._sentences[-1]):
                continue
            if each.form is Form.MENU and requests and requests[-1].form is Form.MENU:
                before = requests.pop()
            elif not (before and self._refers_back(each)):
                before = None
            if before:
                each = _Sentence(
                    f"{before.written} {each.written}", f"{before.plain}, {each.plain}", each.form
                )
            requests.append(each)
        return requests

    def _refers_back(self, sentence: _Sentence) -> bool:
        """As "Please enter it now" does, and "Press one" after a pause that became a full stop."""
        names_nothing = all(map(self._is_minor, self._ideas(sentence.plain)))
        is_own = self._holds(f"{self._asking.offers}|{self._asking.again}", [sentence])
        return names_nothing and sentence.form in (Form.WANTS, Form.MENU) and not is_own

    def _ideas(self, plain: str) -> dict[str, list[str]]:
        """Each with the words that stood for it."""
        asking, empty, ideas = self._asking, self._language.vocabulary.empty, dict[str, list[str]]()
        for idea, pattern in (*asking.topics, *asking.synonyms):
            whole = re.compile(rf"\b(?:{pattern})\b")
            for found in whole.finditer(plain):
                own = (word for word in found[0].split() if word not in empty | self._minor)
                ideas.setdefault(idea, []).extend(own)
            plain = whole.sub(",", plain)
        for word in plain.replace(",", " ").split():
            if word not in empty:
                stem = word if word in self._minor else re.sub(asking.endings, "", word)
                ideas.setdefault(stem, []).append(word)
        return ideas


@dataclass(frozen=True)
class Fit:
    place: int
    """Of the request, among those of the turn."""
    share: float
    topics: frozenset[str]
    form: Form


def _plain(text: str, language: Language) -> str:
    clauses = (" ".join(spoken(clause, language)) for clause in _CLAUSE_END.split(text))
    return ", ".join(filter(None, clauses))


def _may_be(asked: Form, heard: Form, *, has_topic: bool) -> bool:
    """ "Would you like to change your PIN?" and "For your PIN, press two" do not ask for one."""
    if asked is Form.WANTS or (asked in (Form.BARE, Form.STATEMENT) and has_topic):
        return heard in (Form.WANTS, Form.BARE)
    return asked in (Form.BARE, Form.STATEMENT) or heard in (Form.MENU, asked)


def _is_misheard(words: Sequence[str], heard: Sequence[str]) -> bool:
    def consonants(word: str) -> str:
        return re.sub("[aeiou]+", "a", word)

    return any(
        word[0] == other[0]
        and (fuzz.ratio(word, other) >= _MISHEARD or consonants(word) == consonants(other))
        for word in words
        for other in heard
        if len(word) > 2 and word != other  # The same word, if it stood for another idea, was heard well.
    )
