"""The agent's two text endpoints: plain JSON, and OpenAI's chat completions."""

import json
import time
import uuid
from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel, Field, JsonValue, ValidationError

from reference_agent.receptionist.desk import Answer, answer
from reference_agent.receptionist.door import Door
from reference_agent.receptionist.wording import SPANISH_ANSWERS
from reference_agent.settings import CallSettings, SettingsError

_Body = TypeVar("_Body", bound=BaseModel)

# All calls share one thread, so no request may keep it for long.
_MOST_MESSAGES, _LONGEST_TEXT = 200, 4000


class _Said(BaseModel):
    role: str
    text: str = Field(max_length=_LONGEST_TEXT)


class _Turn(BaseModel):
    text: str = Field(max_length=_LONGEST_TEXT)
    messages: list[_Said] = Field([], max_length=_MOST_MESSAGES)
    parameters: dict[str, JsonValue] = {}


class _Message(BaseModel):
    role: str
    content: str | None = None


class _Chat(BaseModel):
    model: str = "reference"
    messages: list[_Message] = Field(max_length=_MOST_MESSAGES)
    metadata: dict[str, JsonValue] | None = None


def text_routes(defaults: CallSettings | None = None) -> list[web.RouteDef]:
    def respond(request: web.Request, said: list[str], parameters: dict[str, JsonValue]) -> Answer:
        if not said:
            raise _refusal("messages: none is from the user")
        try:
            settings = (defaults or CallSettings()).overridden_by({**request.query, **parameters})
        except SettingsError as error:
            raise _refusal(str(error)) from error
        door = Door(settings)
        for at, text in enumerate(said):
            if not door.shut and settings.language == "es":
                return Answer(SPANISH_ANSWERS[(len(said) - 1 - at) % len(SPANISH_ANSWERS)])
            if not door.shut:
                return answer(said[at:], settings.faults)
            lines = door.take(text)
        return Answer(" ".join(lines))

    async def take_turn(request: web.Request) -> web.Response:
        turn = await _read(request, _Turn)
        earlier = [message.text for message in turn.messages if message.role == "caller"]
        given = respond(request, [*earlier, turn.text], turn.parameters)
        calls = [{"name": tool.name, "arguments": tool.arguments} for tool in given.tools]
        return web.json_response({"reply": given.reply, "tool_calls": calls})

    async def complete(request: web.Request) -> web.Response:
        chat = await _read(request, _Chat)
        said = [(each.content or "")[:_LONGEST_TEXT] for each in chat.messages if each.role == "user"]
        return web.json_response(_completion(chat, respond(request, said, chat.metadata or {})))

    return [web.post("/text", take_turn), web.post("/v1/chat/completions", complete)]


def _completion(chat: _Chat, given: Answer) -> dict[str, object]:
    """One tool at a time, each once the one before has its result, and then the words."""
    roles = [message.role for message in reversed(chat.messages)]
    waiting = given.tools[roles[: roles.index("user")].count("tool") :]
    message: dict[str, object] = {"role": "assistant", "content": None if waiting else given.reply}
    if waiting:
        function = {"name": waiting[0].name, "arguments": json.dumps(waiting[0].arguments)}
        message["tool_calls"] = [{"id": f"call_{len(roles)}", "type": "function", "function": function}]
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": chat.model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if waiting else "stop"}],
    }


async def _read(request: web.Request, model: type[_Body]) -> _Body:
    try:
        return model.model_validate_json(await request.read())
    except ValidationError as error:
        first = error.errors()[0]
        raise _refusal(f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}") from error


def _refusal(cause: str) -> web.HTTPBadRequest:
    return web.HTTPBadRequest(text=json.dumps({"error": {"message": cause}}), content_type="application/json")
