"""The caller's turns, and the count of those that it has had to take again."""

from collections import Counter
from collections.abc import Callable, Sequence

from scenarios.model import NO_REPLY_MS, Rules, Script
from scenarios.recording import Event, Intent, Said, StepMissed
from scenarios.steps import CutIn, Resume, TakeTurn
from workers.engine.ear import Ear
from workers.engine.floor import Floor, Waiting
from workers.engine.mouth import Mouth


class Voice:
    def __init__(
        self, ear: Ear, mouth: Mouth, floor: Floor, script: Script, rules: Rules, log: Callable[[Event], None]
    ) -> None:
        self.step = 0
        self.last: Said | None = None
        self._ear, self._mouth, self._floor, self._script, self._log = ear, mouth, floor, script, log
        self._retries: Counter[int] = Counter()
        self._speech_stops = rules.speech_stops

    @property
    def soonest_ms(self) -> float:
        return self._ear.now_ms + self._mouth.lag_ms

    @property
    def gave_up(self) -> bool:
        return self._retries[self.step] > self._script.retries

    def retry(self) -> bool:
        """Uses up one of the step's retries, if any is left."""
        self._retries[self.step] += 1
        return not self.gave_up

    def miss(self) -> None:
        self._log(StepMissed(self._ear.now_ms, self.step))

    def take_turn(self, turn: TakeTurn, intent: Intent = "turn") -> Waiting[bool]:
        """Says the parts now. False if the agent was heard during the first."""
        return (yield from self._say(turn.say, turn.pause_ms or self._script.pause_ms, intent))

    def ask_for_long_answer(self) -> Waiting[None]:
        yield from self._say([self._script.ask_for_long_answer], 0, "ask")

    def make(self, step: CutIn | Resume, at_ms: float, *, should_stop: bool = False) -> Waiting[Said]:
        """Makes the step's words, key or sound."""
        ear, mouth = self._ear, self._mouth
        if step.say:
            line = mouth.say(step.say, at_ms, step.do, self.step)
        elif step.press:
            line = mouth.press(step.press, ear.now_ms, self.step)
        else:
            line = mouth.play_aside(at_ms, "sound" if step.sound else "bystander", self.step)
        return (yield from self._speak_out(line, should_stop=should_stop and bool(step.say)))

    def _speak_out(self, line: Said, *, should_stop: bool = True) -> Waiting[Said]:
        """Waits for the line's end. Long talked over by a prompt that should stop, it starts again."""
        ear, patience_ms = self._ear, self._script.patience_ms
        while patience_ms and should_stop and self._speech_stops and self.soonest_ms < line.end_ms:
            if ear.quiet_ms == 0 and ear.now_ms - max(line.start_ms, ear.utterance_start_ms) >= patience_ms:
                line = self._mouth.start_again(line, self.soonest_ms)
                break
            yield
        self.last = line
        yield from self._floor.until(line.end_ms)
        return line

    def _say(self, texts: Sequence[str], pause_ms: int, intent: Intent) -> Waiting[bool]:
        length_ms = sum(map(self._mouth.length_ms, texts)) + pause_ms * (len(texts) - 1)
        yield from self._floor.avoid_idle_timer(length_ms)
        ear, at_ms, parts = self._ear, self.soonest_ms, []
        for part, text in enumerate(texts):
            parts.append(self._mouth.say(text, at_ms, intent, self.step, part, part == len(texts) - 1))
            at_ms = parts[-1].end_ms + pause_ms
        first, last = parts[0], parts[-1]
        yield from self._floor.until(first.end_ms)
        clear = ear.loud_until_ms <= first.start_ms
        last = yield from self._speak_out(last)
        # Any prompt will do for a line that only asks for one, even a prompt that began over it.
        since_ms = last.start_ms if intent == "ask" else last.end_ms
        by_ms = last.end_ms + NO_REPLY_MS if self._speech_stops else 0
        self._floor.expect(since_ms, last, owed=ear.loud_until_ms <= last.start_ms, by_ms=by_ms, goes_on=True)
        return clear
