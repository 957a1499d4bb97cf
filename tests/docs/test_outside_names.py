"""What the manual tells users to do with other people's software."""

import inspect
import re
from pathlib import Path

from openai.types.audio import speech_create_params
from openai.types.realtime import audio_transcription, realtime_session_create_request

from workers.protocols.openai_realtime import TRANSCRIBER

ROOT = Path(__file__).parents[2]


def test_no_model_that_we_name_is_one_that_openais_sdk_says_will_be_shut_down():
    modules = (audio_transcription, realtime_session_create_request, speech_create_params)
    source = "".join(map(inspect.getsource, modules))
    notices = re.findall(r'Deprecated values:(.*?)"""', source, re.DOTALL)
    ending = {name for notice in notices for name in re.findall(r'"([\w.-]+)"', notice)}
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.yaml")]
    named = {word for page in pages for word in re.findall(r"\w[\w.-]*\w", page.read_text())}

    assert "whisper-1" in ending
    assert f'"{TRANSCRIBER}"' in source
    assert not ending & {TRANSCRIBER, *named}


def test_the_pipecat_transport_is_built_as_in_the_example_bot_which_the_tests_call():
    page = ROOT / "docs" / "reference" / "protocols" / "pipecat.md"
    advice = re.search("```python\n(.*?)```", page.read_text(), re.DOTALL)[1]
    bot = (ROOT / "examples" / "pipecat_bot.py").read_text()
    used = re.findall(r"[\w.]+\(|\w+=(?:False|True)|\[\"\w+\"\]", advice)

    assert "auto_hang_up=False" in used
    assert [each for each in used if each not in bot] == []
