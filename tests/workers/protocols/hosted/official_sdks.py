# /// script
# requires-python = ">=3.11"
# dependencies = ["elevenlabs==2.85.0", "retell-sdk==6.2.13", "vapi-server-sdk==3.0.0"]
# ///
"""Holds messages to the platforms' own types, and has their own clients call a server.

Vapi's SDK needs an older pydantic than talkover's, so this has an environment of its own. It reads
{"url": …, "messages": [[TYPE, message], …]}, and prints what is wrong with each and what the clients got.
"""

import json
import sys
import time

import elevenlabs.types
import vapi
import vapi.calls
from elevenlabs.client import ElevenLabs
from elevenlabs.conversational_ai.conversation import AudioInterface, Conversation
from pydantic import BaseModel, TypeAdapter, ValidationError
from retell import Retell
from retell.types.call_register_phone_call_params import CallRegisterPhoneCallParams

MODULES = {"elevenlabs": elevenlabs.types, "vapi": vapi}


def unknown_fields(value):
    """These SDKs take any field, so one that is misspelt shows only as an extra."""
    if isinstance(value, BaseModel):
        yield from (name for name in value.model_extra or {} if name != "type")
        value = [getattr(value, name) for name in value.model_fields_set]
    for each in value if isinstance(value, list) else ():
        yield from unknown_fields(each)


def faults(kind, message):
    platform, name = kind.split(".")
    try:
        if platform == "retell":
            TypeAdapter(CallRegisterPhoneCallParams).validate_python(message, strict=True, extra="forbid")
            return []
        return [*unknown_fields(TypeAdapter(getattr(MODULES[platform], name)).validate_python(message))]
    except ValidationError as error:
        return [".".join(map(str, each["loc"])) for each in error.errors()]


class Microphone(AudioInterface):
    heard_bytes, send = 0, None

    def start(self, input_callback):
        self.send = input_callback

    def output(self, audio):
        self.heard_bytes += len(audio)

    def interrupt(self):
        pass

    def stop(self):
        pass


def converse(url):
    microphone, said = Microphone(), []
    conversation = Conversation(
        ElevenLabs(api_key="key", base_url=url),
        "agent",
        requires_auth=True,
        audio_interface=microphone,
        callback_agent_response=said.append,
    )
    conversation.start_session()
    until_s = time.monotonic() + 30
    while not (said and microphone.heard_bytes) and time.monotonic() < until_s:
        time.sleep(0.02)
        if microphone.send:
            microphone.send(bytes(640))
    conversation.end_session()
    return {"id": conversation.wait_for_session_end(), "said": said, "heard_bytes": microphone.heard_bytes}


def main():
    asked = json.load(sys.stdin)
    url, transport = asked["url"], {"provider": "vapi.websocket"}
    call = vapi.Vapi(token="key", base_url=url).calls.create(assistant_id="agent", transport=transport)
    retell = Retell(api_key="key", base_url=url, _strict_response_validation=True)
    found = {
        "faults": [faults(*each) for each in asked["messages"]],
        "elevenlabs": converse(url),
        "vapi": call.dict()["transport"],
        "retell": retell.call.register_phone_call(agent_id="agent").call_status,
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
