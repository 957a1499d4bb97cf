"""Levels are measured here from the samples, with none of the product's meters."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import correlate, lfilter, welch

from presets.acoustics.render import from_afar, through_microphone
from presets.catalog import NOISES
from presets.model import Conditions
from presets.noises.render import render_noise
from tests.support.mixtures import SHARED_AUDIO, if_recorded
from tests.support.spoken import speak

RATE_HZ = 8000
FRAME = RATE_HZ // 50
SPEECH_DBFS, SNR_DB = -20, 12
LABEL_DBFS = SPEECH_DBFS - SNR_DB
BEDS = [name for name, noise in NOISES.items() if noise.kind != "event"]
EVENTS = [name for name, noise in NOISES.items() if noise.kind == "event"]
MINE = f"mine#{'0' * 64}"


class Studio:
    """A cache, the user's files, and a count of how often they are decoded."""

    def __init__(self, **files):
        self.files, self.kept, self.decodings = files, {}, 0

    def cache(self, key, make):
        if key not in self.kept:
            self.kept[key] = make()
            self.kept[key].flags.writeable = False
        return self.kept[key]

    def clips(self, reference, rate_hz):
        self.decodings += 1
        return {stem: samples.astype(np.float32) for stem, samples in self.files.items()}

    def render(self, *noise, seed=1, rate_hz=RATE_HZ, effect=None, **fields):
        conditions = Conditions(name="test", noise=noise, snr_db=SNR_DB, **fields)
        path = {"conditions": conditions, "rate_hz": rate_hz}
        return render_noise(
            conditions,
            SPEECH_DBFS,
            seed,
            rate_hz,
            self.cache,
            self.clips,
            speak=partial(speak, rate_hz=rate_hz),
            near=effect or partial(through_microphone, **path),
            afar=effect or partial(from_afar, **path, cache=self.cache, clips=self.clips),
        )


@pytest.fixture(scope="module")
def studio():
    return Studio()


def dbfs(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)))


def worst_stretch_db(loop, rate_hz=RATE_HZ):
    """How far from the label any 5 s is, across the seam too."""
    energy, stretch = np.cumsum(np.tile(loop, 2).astype(float) ** 2), 5 * rate_hz
    return np.abs(10 * np.log10((energy[stretch:] - energy[:-stretch]) / stretch) - LABEL_DBFS).max()


def events_in(loop):
    """(start in seconds, level) of each sound that a second of silence sets apart."""
    frames = loop.reshape(-1, FRAME)
    powers = np.mean(frames.astype(float) ** 2, axis=1)
    sounding = np.flatnonzero(powers)
    found = []
    for group in np.split(sounding, np.flatnonzero(np.diff(sounding) > 50) + 1):
        own = group[powers[group] >= powers[group].max() / 100]
        found.append((group[0] / 50, dbfs(frames[own[0] : own[-1] + 1])))
    return found


def hiss(seconds, seed=0):
    return 0.05 * np.random.default_rng(seed).standard_normal(round(seconds * RATE_HZ))


def tone(hz, seconds):
    return 0.3 * np.sin(2 * np.pi * hz * np.arange(round(seconds * RATE_HZ)) / RATE_HZ)


def pitch_hz(loop):
    strongest_hz = np.abs(np.fft.rfft(loop)).argmax() * RATE_HZ / len(loop)
    return round(strongest_hz, -2)


def test_there_is_no_loop_without_a_noise(studio):
    assert studio.render() is None


@pytest.mark.parametrize(
    "names",
    [*([name] for name in BEDS), ["kitchen", "television"], ["wind", "distant-talker"], BEDS],
    ids=str,
)
@pytest.mark.parametrize("path", [{}, {"device": "speakerphone", "room": "office"}], ids=["bare", "office"])
def test_every_five_seconds_are_within_1_db_of_the_label(studio, names, path):
    for seed in range(4):
        assert worst_stretch_db(studio.render(*names, seed=seed, **path)) < 1


def test_a_wideband_loop_is_whole_frames_at_the_label_and_under_1_5_mb(studio):
    loop = studio.render("street", "kitchen", rate_hz=16000, device="laptop")

    assert (loop.dtype, len(loop)) == (np.float32, 20 * 16000)
    assert len(pickle.dumps(loop)) < 1_500_000
    assert worst_stretch_db(loop, 16000) < 1


@pytest.mark.parametrize(("name", "fall_db"), [("white", 0), ("pink", 3), ("ventilation", 4), ("road", 5)])
def test_a_coloured_noise_has_its_slope(studio, name, fall_db):
    hz, power = welch(studio.render(name), RATE_HZ)

    band = (hz > 400) & (hz < 3500)
    slope = np.polyfit(np.log2(hz[band]), 10 * np.log10(power[band]), 1)[0]
    assert slope == pytest.approx(-fall_db, abs=0.2)


def test_one_talker_has_pauses_and_babble_has_none(studio):
    def quiet_share(name):
        loop = studio.render(name, effect=lambda samples: samples)
        return np.mean([dbfs(frame) < LABEL_DBFS - 15 for frame in loop.reshape(-1, FRAME)])

    assert quiet_share("distant-talker") > 5 * 0.15 / 20  # Five sentences, each with the shortest pause.
    assert quiet_share("babble") < 0.01


@pytest.mark.parametrize("name", EVENTS)
@pytest.mark.parametrize("path", [{}, {"device": "speakerphone", "room": "office"}], ids=["bare", "office"])
def test_each_event_is_at_the_label_and_they_come_every_few_seconds(studio, name, path):
    for seed in range(10):
        starts_s, levels = zip(*events_in(studio.render(name, seed=seed, **path)), strict=True)

        assert levels == pytest.approx([LABEL_DBFS] * len(levels), abs=0.1)
        assert 0.5 <= starts_s[0] <= 3.1
        assert len(starts_s) >= 3
        assert all(2 < gap_s < 7 for gap_s in np.diff(starts_s))


def test_events_lie_on_top_of_the_bed_and_move_nothing(studio):
    apart = studio.render("road") + studio.render("bark") + studio.render("horn")

    assert np.allclose(studio.render("horn", "road", "bark"), apart, atol=1e-6)


def test_two_beds_keep_their_excerpts_and_share_the_level_equally(studio):
    apart = (studio.render("pink") + studio.render("white")) / np.sqrt(2)

    assert dbfs(studio.render("pink", "white") - apart) < LABEL_DBFS - 40


@pytest.mark.parametrize("name", ["pink", "door"])
def test_each_seed_draws_another_excerpt(studio, name):
    assert len({studio.render(name, seed=seed)[: 5 * RATE_HZ].tobytes() for seed in range(8)}) == 8


def test_the_same_seed_gives_the_same_samples_in_another_process():
    script = (
        "import sys; from presets.model import Conditions; from presets.noises.render import render_noise;"
        f"c = Conditions(name='x', noise=('wind', 'kitchen', 'cough'), snr_db={SNR_DB});"
        f"loop = render_noise(c, {SPEECH_DBFS}, 7, {RATE_HZ}, lambda key, make: make(), None,"
        " speak=None, near=lambda s: s, afar=None); sys.stdout.buffer.write(loop.tobytes())"
    )
    there = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout

    assert Studio().render("cough", "kitchen", "wind", seed=7).tobytes() == there


def test_a_cached_noise_follows_the_device_and_only_a_distant_one_follows_the_room(studio):
    paths = [{}, {"device": "handset"}, {"room": "car"}, {"room": "car", "rt60_s": 0.2}]

    assert len({studio.render("door", **path).tobytes() for path in paths}) == 4
    assert len({studio.render("pink", **path).tobytes() for path in paths}) == 2


def test_more_seeds_do_not_grow_the_cache_or_decode_the_folder_again():
    studio = Studio(steady=hiss(5), short=tone(500, 0.4))
    sizes = []
    for seed in range(60):
        studio.render(MINE, "pink", "horn", seed=seed)
        sizes.append(len(studio.kept))

    assert sizes[20] == sizes[-1]
    assert studio.decodings == 1


@pytest.mark.parametrize("seconds", [3.1, 19.93, 47])
def test_a_recording_loops_without_a_click_even_through_a_filter_that_rings(seconds):
    ringing = partial(lfilter, np.float32([1]), np.float32([1, -0.9]))
    loop = Studio(hum=tone(101.3, seconds)).render(MINE, effect=ringing)

    # A sine's steepest step, with room for two excerpts that fade in phase.
    steepest = np.abs(loop).max() * 2 * np.pi * 101.3 / RATE_HZ
    assert np.abs(loop - np.roll(loop, 1)).max() < 1.1 * steepest


@pytest.mark.parametrize(
    "recording",
    [
        hiss(30) * 10 ** np.linspace(-1, 0, 30 * RATE_HZ),
        np.concatenate([hiss(12), np.zeros(8 * RATE_HZ), hiss(12, seed=1)]),
        np.concatenate([hiss(10), 60 * hiss(0.1), hiss(11, seed=1)]),
        hiss(10) + 0.5,
        hiss(10) * 1e-4,
    ],
    ids=["swell", "dropout", "bang", "offset", "faint"],
)
def test_an_uneven_recording_is_brought_to_the_label(recording):
    for seed in range(3):
        loop = Studio(file=recording).render(MINE, seed=seed)

        assert worst_stretch_db(loop) < 1
        assert abs(loop.mean()) < 0.02 * loop.std()


def test_an_even_recording_is_only_scaled():
    recording = hiss(20.25)
    loop, middle = Studio(file=recording).render(MINE), recording[RATE_HZ : 19 * RATE_HZ]

    twice = np.tile(loop, 2)
    found = twice[correlate(twice, middle, "valid").argmax() :][: len(middle)]
    assert np.corrcoef(found, middle)[0, 1] > 0.99999


def test_each_call_draws_one_file_of_a_folder():
    studio = Studio(a=tone(500, 4), b=tone(1500, 4), c=tone(2500, 0.5))

    assert {pitch_hz(studio.render(MINE, seed=seed)) for seed in range(20)} == {500, 1500, 2500}


def test_a_long_recording_is_kept_as_a_minute_from_its_start_middle_and_end():
    studio = Studio(long=np.concatenate([tone(hz, 200) for hz in (500, 1500, 2500)]))

    assert {pitch_hz(studio.render(MINE, seed=seed)) for seed in range(20)} == {500, 1500, 2500}
    minute_bytes = 60 * RATE_HZ * 4
    assert sum(array.nbytes for array in studio.kept.values()) < 2.01 * minute_bytes  # Dry, and as heard.


@pytest.mark.parametrize("seconds", [0.005, 0.5, 2.9])
def test_a_short_clip_is_an_event(seconds):
    found = events_in(Studio(file=tone(700, seconds)).render(MINE))

    assert len(found) >= 2
    assert [level for _, level in found] == pytest.approx([LABEL_DBFS] * len(found), abs=0.1)


def test_a_mostly_quiet_recording_is_cut_into_its_events():
    quiet = 0.01 * hiss(9)
    studio = Studio(file=np.concatenate([quiet, tone(500, 0.3), quiet, 0.5 * tone(1500, 0.3), quiet]))

    pitches = set()
    for seed in range(4):
        loop = studio.render(MINE, seed=seed)
        assert events_in(loop)[0][0] <= 3
        for start_s, level in events_in(loop):
            assert level == pytest.approx(LABEL_DBFS, abs=0.1)
            pitches.add(pitch_hz(loop[round(start_s * RATE_HZ) :][: RATE_HZ // 4]))
    assert pitches == {500, 1500}


def test_a_silent_file_is_named():
    with pytest.raises(ValueError, match=r"noise mine: empty is silent.*Fix"):
        Studio(good=hiss(4), empty=np.zeros(RATE_HZ)).render(MINE)


def passing_traffic():
    """A rumble that swells by 12 dB every 11 s."""
    rumble = lfilter([0.1], [1, -0.95], hiss(30))
    return rumble * 2 ** np.sin(2 * np.pi * np.arange(len(rumble)) / RATE_HZ / 11)


def slam():
    """It dies away into the hiss of the room."""
    bang = 6 * hiss(1.5) * np.geomspace(1, 1e-4, round(1.5 * RATE_HZ))
    return np.pad(bang, (RATE_HZ // 2, 0)) + hiss(2, seed=1) / 100


def recorded(stem):
    if made := {"passing-traffic": passing_traffic, "slam": slam}.get(stem):
        return Studio(file=made())
    samples, rate_hz = soundfile.read(SHARED_AUDIO / "noise" / f"{stem}.ogg", always_2d=True)
    return Studio(file=soxr.resample(samples.mean(axis=1), rate_hz, RATE_HZ))


@pytest.mark.parametrize(
    "stem", ["passing-traffic", *if_recorded("car-motor", "city", "coffee-shop", "train", "wind")]
)
@pytest.mark.parametrize("device", ["none", "handset"])
def test_a_recorded_scene_is_steady_at_the_label(stem, device):
    assert worst_stretch_db(recorded(stem).render(MINE, device=device)) < 1


@pytest.mark.parametrize("stem", ["slam", *if_recorded("car-horn", "dog-bark", "door-slam")])
def test_a_recorded_short_sound_is_an_event_at_the_label(stem):
    levels = [level for _, level in events_in(recorded(stem).render(MINE, device="handset"))]

    assert len(levels) >= 3
    assert levels == pytest.approx([LABEL_DBFS] * len(levels), abs=0.1)
