"""Labels are checked on what leaves the bank, with real speech."""

import pickle
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
from scipy.signal import correlate

from orchestrator.spec import AgentIdentity, AgentSettings, CallSpec, Route
from personas.lines import TAKES
from personas.model import Persona
from presets.bank import through_path
from presets.catalog import ROOMS
from presets.model import Preset
from scenarios.script.model import CONTROL, Dialogue, Limits, Scenario
from scenarios.script.steps import Sound
from workers.render.cache import ArrayCache
from workers.render.stems import Studio

TEXT = "Hold on a moment."
EVERYTHING = {"room": "car", "device": "car-kit", "noise": ["road", "pink"], "echo_loss_db": 15}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return ArrayCache(tmp_path_factory.mktemp("stems"))


def render_stems(call, cache):
    return Studio(cache, clips=None).render(call)


def spec(seed=0, rate_hz=8000, **preset):
    persona = Persona(name="p")
    return CallSpec(
        purpose="test",
        agent=AgentIdentity(name="a"),
        route=Route(name="r", protocol="twilio", wire_codec="g711-ulaw", rate_hz=rate_hz, url="ws://agent"),
        settings=AgentSettings(),
        persona=persona,
        script=CONTROL.script(persona, Dialogue(ask_for_long_answer=TEXT), None),
        conditions=Preset(**preset).draw(seed),
        limits=Limits(),
        seed=seed,
        repeat=0,
    )


def hear(stems, voice=(), agent=()):
    return through_path(stems, np.pad(voice, (0, 8 * stems.rate_hz - len(voice))), agent) / 32768


def db(power):
    return 10 * np.log10(power)


def lag(late, early):
    return correlate(late, early).argmax() - (len(early) - 1)


def test_clean_is_the_dry_line_and_then_exact_silence(cache):
    stems = render_stems(spec(), cache)
    line = stems.lines[TEXT]
    wire = hear(stems, line.samples, agent=line.samples)

    assert line.length == len(line.samples)
    assert np.flatnonzero(wire)[[0, -1]].tolist() == [0, line.length - 1]


@pytest.mark.parametrize("room", ROOMS)
def test_a_room_adds_a_tail_and_moves_neither_onset_nor_level(cache, room):
    dry, wet = (render_stems(spec(room=name), cache).lines[TEXT] for name in ("none", room))

    assert wet.length == dry.length
    assert wet.samples[wet.length :].any()
    assert abs(lag(wet.samples, dry.samples)) <= 1
    assert db(np.mean(wet.samples[: wet.length] ** 2) / np.mean(dry.samples**2)) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("rate_hz", [8000, 16000])
@pytest.mark.parametrize("preset", [{}, EVERYTHING | {"codec": "g711-ulaw"}])
def test_snr_on_the_wire_is_as_labelled(cache, rate_hz, preset):
    stems = render_stems(spec(rate_hz=rate_hz, snr_db=12, **preset), cache)
    line = stems.lines[TEXT]
    wire = hear(stems, line.samples)

    noise = np.mean(wire[len(line.samples) :] ** 2)
    assert db(np.mean(wire[: line.length] ** 2) / noise - 1) == pytest.approx(12, abs=0.5)
    assert len(pickle.dumps(stems)) < 2_000_000


def test_seeds_vary_take_and_noise_without_growing_the_cache(tmp_path):
    cache, ranged = ArrayCache(tmp_path), {"min": 10, "max": 40}
    preset = EVERYTHING | {"snr_db": ranged, "echo_loss_db": ranged}
    calls = [render_stems(spec(seed, **preset), cache) for seed in range(30)]
    files = set(tmp_path.iterdir())
    for seed in range(30, 200):
        render_stems(spec(seed, **preset), cache)

    assert set(tmp_path.iterdir()) == files
    assert len({stems.lines[TEXT].samples.tobytes() for stems in calls}) == TAKES
    assert len({np.sign(stems.noise).tobytes() for stems in calls}) == len(calls)


def render_elsewhere(call, folder):
    code = """
import pathlib, pickle, sys
from workers.render.cache import ArrayCache
from workers.render.stems import Studio
stems = Studio(ArrayCache(pathlib.Path(sys.argv[1])), None).render(pickle.load(sys.stdin.buffer))
pickle.dump((stems, set(sys.modules)), sys.stdout.buffer)
"""
    command = [sys.executable, "-c", code, folder]
    return pickle.loads(subprocess.check_output(command, input=pickle.dumps(call)))


def test_the_whole_path_gives_the_same_samples_in_another_process(cache):
    preset = EVERYTHING | {"echo_control": "webrtc", "codec": "opus+amr-nb", "loss_pct": 10}
    code = """
import pickle, sys
from tests.workers.render.test_stems import TEXT, hear
stems = pickle.load(sys.stdin.buffer)
sys.stdout.buffer.write(hear(stems, stems.lines[TEXT].samples, stems.lines[TEXT].samples).tobytes())
"""
    stems = render_stems(spec(5, **preset), cache)

    there = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(stems))

    assert there == hear(stems, stems.lines[TEXT].samples, stems.lines[TEXT].samples).tobytes()


def test_another_process_makes_the_same_samples_and_a_warm_one_imports_nothing_heavy(cache, tmp_path):
    call = spec(5, **EVERYTHING)
    here = render_stems(call, cache)
    cold, cold_modules = render_elsewhere(call, tmp_path)
    warm, warm_modules = render_elsewhere(call, tmp_path)

    for there in (cold, warm):
        assert np.array_equal(there.lines[TEXT].samples, here.lines[TEXT].samples)
        assert np.array_equal(there.noise, here.noise)
        assert np.array_equal(there.echo.response, here.echo.response)
    heavy = {"piper", "onnxruntime", "pyroomacoustics", "audiomentations", "scipy", "huggingface_hub"}
    assert heavy <= cold_modules
    assert not heavy & warm_modules


def test_each_file_of_a_folder_has_the_labelled_snr_after_a_codec_that_filters_rumble(cache):
    hiss = np.random.default_rng(0).standard_normal(48_000).astype(np.float32)
    rumble = 0.2 * hiss + np.sin(2 * np.pi * 50 * np.arange(48_000) / 8000, dtype=np.float32)
    studio = Studio(cache, clips=lambda *_: {"hiss": hiss, "rumble": rumble})
    path = {"noise": f"depot/#{'0' * 64}", "snr_db": 15, "codec": "amr-nb"}

    levels = [db(hear(studio.render(spec(seed, **path))).var()) for seed in range(6)]

    assert levels == pytest.approx([Persona(name="p").level_dbfs - 15] * 6, abs=1)


def asides(cache, steps, seed=0, **preset):
    persona = Persona(name="p")
    steps = Scenario(name="s", check="ignores", steps=steps).steps
    path = Preset(**preset).draw(seed)
    return Studio(cache, None).render_lines(persona, path, [], seed=seed, rate_hz=8000, steps=steps).asides


@pytest.mark.parametrize("preset", [{}, {"room": "car", "device": "car-kit"}])
def test_each_sound_is_short_at_the_callers_level_and_audible_from_its_first_sample(cache, preset):
    names = get_args(Sound)
    for seed in range(4):
        made = asides(cache, [{"do": "cut-in", "sound": name} for name in names], seed, **preset)

        assert tuple(name for name, _ in made.values()) == names
        for _, sound in made.values():
            level_dbfs = db(np.mean(sound.samples[: sound.length] ** 2))
            assert level_dbfs == pytest.approx(Persona(name="p").level_dbfs, abs=0.5)
            assert 100 < sound.length / 8 < 1500
            assert db(np.max(sound.samples[: 16 if preset else 1] ** 2)) > level_dbfs - 30


def test_the_seed_draws_one_of_a_steps_sounds(cache):
    steps = [{"do": "listen"}, {"do": "cut-in", "sound": ["cough", "sneeze"]}]

    drawn = [asides(cache, steps, seed)[1][0] for seed in [*range(12)] * 2]

    assert (set(drawn), drawn[:12]) == ({"cough", "sneeze"}, drawn[12:])


def test_a_bystander_is_18_db_down_with_a_rooms_tail(cache):
    ((text, speech),) = asides(cache, [{"do": "cut-in", "bystander": TEXT}]).values()

    level_dbfs = db(np.mean(speech.samples[: speech.length] ** 2))
    assert (text, level_dbfs) == (TEXT, pytest.approx(Persona(name="p").level_dbfs - 18, abs=0.1))
    assert speech.samples[speech.length :].any()
