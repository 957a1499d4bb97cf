"""Each built-in preset, as measured at the agent's end of a socket: `uv run python -m benchmarks.presets`.

Each figure is printed as stated / as measured, in 20 s calls by `calm` with seed 1. RT60 is the room
response's T30. Echo is that of a 6 s prompt with the noise off. Loss is counted over about 700 frames, with a
standard error of 0.6 points at 1% and 2.4 points at 10%.
"""

from pyroomacoustics.experimental import measure_rt60

from orchestrator.plan.matrix.library import built_in, load_preset
from orchestrator.settings import Settings
from presets.acoustics.render import room_response
from presets.catalog import ROOMS
from presets.model import Conditions
from tests.support.measure import Heard, hear_all
from workers.context import open_studio

QUIET = {"noise": (), "snr_db": None}
# Lost frames show only against the same call with none, on a path that keeps no state.
PLAIN = {"noise": ("white",), "snr_db": 10, "codec": "none", "echo_loss_db": None, "delay_ms": 0}


def variants(path: Conditions) -> dict[str, Conditions]:
    changes: dict[str, dict[str, object]] = {}
    if path.noise:
        changes["whole"] = {}
    if path.echo_loss_db is not None:
        changes["echo"] = QUIET | {"echo_control": "off", "echo_change_ms": None}
        changes["residual"] = QUIET
    if path.loss_pct:
        changes |= {"lossy": PLAIN, "lossless": PLAIN | {"loss_pct": 0}}
    return {name: path.model_copy(update=update) for name, update in changes.items()}


def row(path: Conditions, heard: dict[str, Heard]) -> list[str]:
    def beside(label: float | None, measured: float, digits: int = 1) -> str:
        return f"{label:.{digits}f} / {measured:.{digits}f}"

    cells = dict.fromkeys(("rt60", "snr", "echo", "delay", "residual", "loss"), "")
    if path.room != "none":
        studio = open_studio(Settings())
        response = room_response(path, 8000, studio.cache.get, studio.clips)
        cells["rt60"] = beside(ROOMS[path.room].rt60_s, measure_rt60(response, 8000, decay_db=30), 2)
    if "whole" in heard:
        cells["snr"] = beside(path.snr_db, heard["whole"].snr_db())
    if "echo" in heard:
        cells["echo"] = beside(path.echo_loss_db, heard["echo"].echo_loss_db())
        cells["delay"] = beside(path.echo_delay_ms, heard["echo"].echo_delay_ms())
        left = heard["residual"]
        cells["residual"] = beside(left.recording.residual_echo_loss_db, left.echo_loss_db())
    if "lossy" in heard:
        cells["loss"] = beside(path.loss_pct, 100 * heard["lossy"].lost_frames(heard["lossless"]).mean())
    return [f"`{path.name}`", path.codec, *cells.values()]


def main() -> None:
    paths = [load_preset(name).draw(1) for name in sorted(built_in("preset"))]
    calls = {(path.name, kind): each for path in paths for kind, each in variants(path).items()}
    heard = hear_all(calls, at_once=20)
    print("| Preset | Codec | RT60, s | SNR, dB | Echo loss, dB | Echo delay, ms | Residual, dB | Loss, % |")
    print("|---" * 8 + "|")
    for path in paths:
        print("|", " | ".join(row(path, {k: v for (name, k), v in heard.items() if name == path.name})), "|")


if __name__ == "__main__":
    main()
