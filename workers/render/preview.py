"""One line through a whole path, with no agent and no clock."""

import numpy as np

from personas.augment import draw
from personas.model import Persona
from presets.bank import through_path
from presets.model import Conditions, Preset
from scenarios.record.recording import Samples
from workers.render.stems import Studio

_MARGIN_MS = 500
_AGENT = Persona.model_validate({"name": "agent", "voice": {"piper": "en_US-ljspeech-medium"}})


def preview(
    studio: Studio,
    persona: Persona,
    conditions: Conditions,
    line: str,
    prompt: str | None,
    *,
    seed: int,
    rate_hz: int,
) -> Samples:
    """What the agent would hear. With a `prompt`, the agent plays it and the caller cuts in."""
    per_ms = rate_hz // 1000
    margin = _MARGIN_MS * per_ms
    before = margin + (persona.cut_in_ms * per_ms if prompt else 0)
    after = margin + round(conditions.delay_ms * per_ms)
    conditions = conditions.model_copy(update={"augment": draw(persona.augment, seed)})
    stems = studio.render_lines(persona, conditions, [line], seed=seed, rate_hz=rate_hz)
    played = np.zeros(0, np.float32)
    if prompt:
        spoken = studio.render_lines(_AGENT, Preset().draw(0), [prompt], seed=0, rate_hz=rate_hz)
        played = np.pad(spoken.lines[prompt].samples, (margin, after))
    return through_path(stems, np.pad(stems.lines[line].samples, (before, after)), played)
