"""What was written in a text call, in order."""

import json
from collections.abc import Callable, Iterator

from api.web.story import Entry, clipped
from orchestrator.store.turns import Conversation


def written(conversation: Conversation, clean: Callable[[str], str]) -> list[Entry]:
    """`clean` takes secrets out of a text."""
    return [
        Entry(each.at_ms, each.who, each.what, clipped(clean(each.words))) for each in _entries(conversation)
    ]


def _entries(conversation: Conversation) -> Iterator[Entry]:
    for turn in conversation.turns:
        yield Entry(turn.start_ms, "caller", "Says", turn.text)
        for tool in turn.tool_calls:
            arguments = json.dumps(tool.arguments, ensure_ascii=False)
            yield Entry(turn.end_ms, "agent", "Calls the tool", f"{tool.name} {arguments}")
        if turn.reply:
            yield Entry(turn.end_ms, "agent", "Replies", turn.reply)
        elif not (conversation.failure and turn is conversation.turns[-1]):
            yield Entry(turn.end_ms, "agent", "Says nothing")
    if conversation.failure:
        yield Entry(conversation.turns[-1].end_ms, "agent", "Gives no usable answer", conversation.failure)
