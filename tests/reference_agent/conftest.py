import pytest

from orchestrator.settings import Settings
from personas.voices.base import VoiceError
from reference_agent.resources import load


@pytest.fixture(scope="session")
def resources():
    try:
        return load(Settings().cache_dir / "reference-agent")
    except VoiceError as error:
        pytest.skip(f"the agent's voice is not available: {error}")
