"""The agent's spoken items: where each lies in our playback buffer, and how much of it was heard."""

from collections.abc import Iterator
from dataclasses import dataclass

from scenarios.recording import Cleared
from scenarios.trace import PromptEnded, PromptStarted, TraceEvent

MAX_ITEMS = 500
MAX_ID_CHARS = 200
MAX_TEXT_CHARS = 1_000_000


@dataclass
class Item:
    id: str
    response_id: str
    content_index: int = 0
    start_ms: float | None = None
    end_ms: float = 0
    length_ms: float = 0
    """Of its audio that has played or is queued."""
    text: str | None = None
    is_complete: bool = False
    is_cut: bool = False


class Speech:
    def __init__(self) -> None:
        self.end_ms = 0.0
        """When the buffer runs out."""
        self._items: dict[str, Item] = {}
        self._cut_responses: set[str] = set()
        self._open_response: str | None = None
        self._text_chars = 0

    def item(self, id_: str, response_id: str) -> Item:
        """Raises ValueError past the limits."""
        if id_ not in self._items:
            if len(self._items) >= MAX_ITEMS or max(len(id_), len(response_id)) > MAX_ID_CHARS:
                raise ValueError(f"over {MAX_ITEMS} spoken items, or an id of over {MAX_ID_CHARS} characters")
            self._items[id_] = Item(id_, response_id)
        return self._items[id_]

    def begin_response(self, id_: str) -> None:
        self._open_response = id_[:MAX_ID_CHARS]

    def end_response(self, id_: str) -> None:
        if id_ == self._open_response:
            self._open_response = None
        for item in self._items.values():
            item.is_complete |= item.response_id == id_

    def is_late(self, item: Item) -> bool:
        """Whether it belongs to a response that the caller has cut."""
        return item.is_cut or item.response_id in self._cut_responses

    def queue(self, item: Item, length_ms: float, at_ms: float) -> None:
        from_ms = max(self.end_ms, at_ms)
        item.start_ms = from_ms if item.start_ms is None else item.start_ms
        item.length_ms += length_ms
        item.end_ms = self.end_ms = from_ms + length_ms

    def write(self, item: Item, text: str) -> None:
        """The text of a cancelled item stops where generation did, and must not pass for all of it."""
        self._text_chars += len(text)
        if not self.is_late(item) and self._text_chars <= MAX_TEXT_CHARS:
            item.text = text

    def is_playing(self, at_ms: float) -> bool:
        """True too while the buffer waits for more of an item."""
        return any(self._unfinished(at_ms))

    def abandon_response(self) -> None:
        """The server cancels it, but some of its audio may be on the way."""
        if self._open_response is not None and len(self._cut_responses) < MAX_ITEMS:
            self._cut_responses.add(self._open_response)

    def cut(self, cleared: Cleared) -> list[Item]:
        """Takes what was dropped off the items at the buffer's end, and gives those that need truncating."""
        items = sorted(self._unfinished(cleared.at_ms), key=lambda item: item.end_ms, reverse=True)
        dropped_ms = cleared.dropped_ms
        for item in items:
            lost_ms = min(item.length_ms, dropped_ms)
            dropped_ms -= lost_ms
            item.length_ms -= lost_ms
            item.end_ms, item.is_cut = cleared.at_ms, True
        self.end_ms = min(self.end_ms, cleared.at_ms)
        return items[::-1]

    def prompts(self, end_ms: float) -> Iterator[TraceEvent]:
        """Each item that began to play before the call's end, at the times when it did."""
        for item in self._items.values():
            if item.start_ms is not None and item.start_ms < end_ms and item.length_ms >= 1:
                yield PromptStarted(at_ms=item.start_ms, id=item.id, text=item.text)
                if (item.is_cut or item.is_complete) and item.end_ms <= end_ms:
                    yield PromptEnded(at_ms=item.end_ms, id=item.id, interrupted=item.is_cut)

    def _unfinished(self, at_ms: float) -> Iterator[Item]:
        for item in self._items.values():
            if (
                item.start_ms is not None
                and not item.is_cut
                and (item.end_ms > at_ms or not item.is_complete)
            ):
                yield item
