"""What a call costs the call process, in CPU seconds per call-second.

`benchmarks.pipeline costs` measures these. Only their ratios need hold on another machine.
"""

from presets.model import Conditions
from presets.transport.catalog import names_in

PLAIN = 0.0035
"""With echo, noise, G.711 and recording."""
ECHO_CONTROL = {"off": 0, "converging": 0.012, "webrtc": 0.011}
CODEC = {"g711-ulaw": 0, "g711-alaw": 0, "g722": 0.0065, "gsm": 0.0045, "amr-nb": 0.008, "opus": 0.0105}
LOSS_OR_DELAY = 0.0005


def cost_of(path: Conditions) -> float:
    codecs = sum(CODEC[name] for name in names_in(path.codec))
    link = LOSS_OR_DELAY if path.loss_pct or path.delay_ms else 0
    return PLAIN + ECHO_CONTROL[path.echo_control] + codecs + link
