import tracemalloc
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import hilbert

from orchestrator.plan.inputs.blobs import BadAudio
from tests.support.mixtures import (
    CONDITIONS,
    PER_MS,
    PERSONAS,
    RATE_HZ,
    RULES,
    WITHIN_MS,
    Call,
    Conditions,
    Errors,
    apart,
    bleed,
    conversation,
    cut,
    digits,
    if_recorded,
    in_speech,
    mostly_real_voices,
    mu_law,
    noise,
    save,
    silence,
    synthesised,
    talk,
    trial,
    truth,
)
from workers.recorded import listening, reading
from workers.recorded.measure import measure
from workers.recorded.reading import open_tracks


def measured(path, **options):
    with open_tracks(path, **options) as tracks:
        return measure(tracks, RULES)


def assert_found(call, found):
    assert len(found.overlaps) == len(call.overlaps)
    for overlap, times in zip(found.overlaps, call.overlaps, strict=True):
        assert (overlap.onset_ms, overlap.stop_ms) == pytest.approx(times, abs=WITHIN_MS)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def call(rng):
    return conversation(synthesised("brisk"), synthesised("calm"), [500], rng)


@pytest.mark.parametrize(
    "conditions",
    [
        Conditions(),
        Conditions(snr_db=35, mu_law=True),
        Conditions(caller_dbfs=-42, snr_db=30, echo_loss_db=17, echo_delay_ms=240, rt60_s=0.3),
        Conditions(agent_dbfs=-42, snr_db=30, echo_loss_db=20, crosstalk_loss_db=20, mu_law=True),
        Conditions(snr_db=30, clutter=True),
    ],
    ids=["clean", "phone", "echo louder than the caller", "quiet agent with bleed", "breaths and clicks"],
)
def test_onsets_and_stops_are_where_they_were_put_and_talking_on_is_no_stop(conditions, tmp_path, rng):
    call = conversation(synthesised("brisk"), synthesised("calm"), [400, None, 1200], rng)

    found = measured(save(call, conditions, tmp_path / "call.wav", rng))

    assert_found(replace(call, overlaps=truth(call, conditions)), found)
    assert found.unprompted_stops_ms == []
    assert (found.echo is None) == (conditions.echo_loss_db is None)


def synthesised_voices(rng):
    return [(digits if rng.random() < 0.5 else synthesised)(name) for name in rng.permutation(PERSONAS)]


@pytest.mark.parametrize(
    ("voices", "changes"),
    [
        (synthesised_voices, (noise(30, 40, ["white"]), bleed, mu_law, apart)),
        *if_recorded((mostly_real_voices, CONDITIONS["The same at SNR 30 to 40 dB"])),
    ],
)
def test_voices_with_faint_noise_bleed_mu_law_and_unequal_levels_are_mostly_within_50_ms(
    voices, changes, tmp_path
):
    errors = Errors()
    for seed in range(50_000, 50_004):
        errors.add(*trial(changes, seed, tmp_path, voices))

    assert np.mean(np.abs([errors.onsets, errors.stops]) <= WITHIN_MS) >= 0.85


def tone(hz, start_ms, end_ms, *, fade_ms=0, length_ms=3000):
    time_ms = np.arange(length_ms * PER_MS) / PER_MS
    gain = np.clip((end_ms - time_ms) / (fade_ms or 1e-9), 0, 1) * (time_ms >= start_ms)
    return 1.4 * gain * np.sin(2 * np.pi * hz * time_ms / 1000)


@pytest.mark.parametrize(
    ("agent", "conditions", "stop_ms"),
    [
        (tone(440, 200, 1500), Conditions(), 500),
        (tone(300, 200, 1500), Conditions(snr_db=30), 500),
        (tone(440, 0, 1500, fade_ms=300), Conditions(), 500),
        (tone(440, 0, 9000), Conditions(), None),
        (tone(440, 200, 1500), Conditions(caller_dbfs=-42, snr_db=30, echo_loss_db=20, mu_law=True), 500),
    ],
    ids=["cut", "of the caller's pitch", "fading", "from end to end", "with echo as loud as the caller"],
)
def test_tones_may_stand_in_for_speech(agent, conditions, stop_ms, tmp_path, rng):
    call = Call(tone(300, 1000, 2200), agent, [(1000, stop_ms)])

    assert_found(call, measured(save(call, conditions, tmp_path / "call.wav", rng)))


@pytest.mark.parametrize(("caller", "agent"), [("brisk", "calm"), *if_recorded(("nicolas", "theo"))])
def test_one_digit_in_a_short_clip_of_digital_silence_is_not_taken_for_bleed(caller, agent, tmp_path, rng):
    for digit in digits(caller):
        prompt = talk(digits(agent), 3000, lambda: 0, rng)
        onset = in_speech(prompt, 1000)
        prompt = cut(prompt, onset + 500 * PER_MS)
        pair = np.zeros((2, 3000 * PER_MS))
        pair[0, onset : onset + len(digit)], pair[1, : len(prompt)] = digit / digit.std(), prompt
        call = Call(*pair, [(onset / PER_MS, (len(prompt) - onset) / PER_MS)])

        found = measured(save(call, Conditions(), tmp_path / "call.wav", rng))

        assert_found(call, found)
        assert found.echo is None


@pytest.mark.parametrize(("lead_ms", "noise_db"), [(300, -15), (300, -23), (600, -20)])
def test_noise_that_a_gate_lets_through_before_the_words_is_not_their_onset(
    call, lead_ms, noise_db, tmp_path, rng
):
    first, last = np.flatnonzero(call.caller)[[0, -1]]
    is_open = slice(first - lead_ms * PER_MS, last + 300 * PER_MS)
    gated = replace(call, caller=call.caller.copy())
    gated.caller[is_open] += rng.standard_normal(len(gated.caller[is_open])) * 10 ** (noise_db / 20)

    assert_found(call, measured(save(gated, Conditions(), tmp_path / "call.wav", rng)))


@pytest.mark.parametrize("breath_db", [-12, -16, -20])
def test_a_breath_that_runs_into_the_first_word_is_not_its_onset(call, breath_db, tmp_path, rng):
    first, length = np.flatnonzero(call.caller)[0], 400 * PER_MS
    breath = rng.standard_normal(length) * np.sqrt(np.linspace(1, 0, length)) * 10 ** (breath_db / 20)
    call.caller[first - length : first] = breath

    assert_found(call, measured(save(call, Conditions(snr_db=45), tmp_path / "call.wav", rng)))


def test_a_faint_blip_after_the_stop_is_not_the_agent_talking_on(call, tmp_path, rng):
    at = np.flatnonzero(call.agent)[-1] + 300 * PER_MS
    call.agent[at : at + 100 * PER_MS] = tone(1000, 0, 100, length_ms=100) * 10 ** (-24 / 20)

    assert_found(call, measured(save(call, Conditions(), tmp_path / "call.wav", rng)))


@pytest.mark.parametrize(
    ("pitches_hz", "gap_ms", "length_ms", "level_db"),
    [
        ([1000], 300, 150, 0),
        ([440], 50, 400, -6),
        ([880], 0, 200, 3),
        ([697, 1209], 150, 100, -6),
        ([600, 1800, 3000], 700, 180, -10),
    ],
)
@pytest.mark.parametrize(
    "conditions", [Conditions(), Conditions(snr_db=30, mu_law=True)], ids=["clean", "phone"]
)
@pytest.mark.parametrize("shape", [np.ones, np.hanning], ids=["flat", "swelling"])
def test_a_beep_after_the_last_word_is_not_speech(
    call, pitches_hz, gap_ms, length_ms, level_db, conditions, shape, tmp_path, rng
):
    expected = replace(call, overlaps=truth(call, conditions))
    at = np.flatnonzero(call.agent)[-1] + gap_ms * PER_MS
    beep = sum(tone(hz, 0, length_ms, length_ms=length_ms) for hz in pitches_hz)
    call.agent[at : at + len(beep)] = beep * shape(len(beep)) * 10 ** (level_db / 20)

    assert_found(expected, measured(save(call, conditions, tmp_path / "call.wav", rng)))


@pytest.mark.parametrize(
    ("ducked_db", "conditions"),
    [
        (15, Conditions(snr_db=30)),
        (22, Conditions(snr_db=40, mu_law=True)),
        (30, Conditions()),
        (30, Conditions(snr_db=45, echo_loss_db=25, echo_delay_ms=100)),
        (45, Conditions()),
    ],
)
@pytest.mark.parametrize("stop_ms", [None, 1800])
def test_a_ducked_voice_has_not_stopped_until_it_is_silent(ducked_db, conditions, stop_ms, tmp_path, rng):
    call = conversation(synthesised("brisk"), synthesised("calm"), [stop_ms], rng, caller_ms=2000)
    expected = replace(call, overlaps=truth(call, conditions))
    call.agent[round((call.overlaps[0][0] + 300) * PER_MS) :] *= 10 ** (-ducked_db / 20)

    assert_found(expected, measured(save(call, conditions, tmp_path / "call.wav", rng)))


def test_the_callers_mangled_crosstalk_is_not_a_ducked_agent(call, tmp_path, rng):
    # Another pitch keeps the rise and fall of the words, and nothing that could be subtracted.
    time_s = np.arange(len(call.caller)) / RATE_HZ
    shifted = (hilbert(call.caller) * np.exp(2j * np.pi * 23 * time_s)).real
    mixed = replace(call, agent=call.agent + np.roll(shifted, 80 * PER_MS) * 10 ** (-35 / 20))

    assert_found(call, measured(save(mixed, Conditions(), tmp_path / "call.wav", rng)))


def test_the_truth_leaves_out_what_the_files_band_cannot_carry():
    call = Call(tone(6000, 1000, 1200, fade_ms=50) + tone(300, 1200, 2000), tone(440, 0, 1500), [(1000, 500)])
    call.caller[1000 * PER_MS : 1020 * PER_MS] *= np.linspace(0, 1, 20 * PER_MS)

    assert truth(call, Conditions()) == [pytest.approx((1000, 500), abs=5)]
    assert truth(call, Conditions(mu_law=True)) == [pytest.approx((1200, 300), abs=5)]


def test_a_stop_for_its_own_echo_is_flagged_with_the_echo_and_is_no_overlap(tmp_path, rng):
    prompt = talk(synthesised("calm"), 5000, lambda: 100, rng)
    end = in_speech(prompt, 3000) + 50 * PER_MS
    agent = np.r_[prompt[:end], silence(2000)]
    conditions = Conditions(snr_db=40, echo_loss_db=15, echo_delay_ms=180)

    found = measured(save(Call(np.zeros_like(agent), agent, []), conditions, tmp_path / "call.wav", rng))

    assert found.overlaps == found.turns == []
    assert found.unprompted_stops_ms == pytest.approx([end / PER_MS], abs=WITHIN_MS)
    assert (found.echo.loss_db, found.echo.delay_ms) == pytest.approx((15, 180), abs=2)


@pytest.mark.parametrize(
    ("speaks", "noise_db", "dies", "is_blamed"),
    [
        (False, None, False, False),
        (False, -45, False, False),
        (True, -35, True, False),
        (True, -35, False, True),
        (True, None, False, True),
    ],
    ids=["all zeros", "only hiss", "it dies in the call", "live", "live behind a noise gate"],
)
def test_a_stop_is_a_self_interruption_only_if_the_callers_channel_is_live(
    speaks, noise_db, dies, is_blamed, tmp_path, rng
):
    prompt = talk(synthesised("calm"), 6000, lambda: 100, rng)
    end = 4000 * PER_MS + np.abs(prompt[4000 * PER_MS :][: 500 * PER_MS]).argmax()
    line = synthesised("brisk")[2]
    agent = np.r_[silence(4000), prompt[:end], silence(2000)]
    caller = np.zeros_like(agent)
    caller[2000 * PER_MS :][: len(line)] = speaks * line / line.std()
    if noise_db:
        caller += rng.standard_normal(len(caller)) * 10 ** (noise_db / 20)
    if dies:
        caller[5000 * PER_MS :] = 0

    found = measured(save(Call(caller, agent, []), Conditions(), tmp_path / "call.wav", rng))

    assert found.unprompted_stops_ms == pytest.approx([4000 + end / PER_MS] * is_blamed, abs=WITHIN_MS)


def test_the_caller_on_the_agents_channel_is_not_taken_for_echo(call, tmp_path, rng):
    found = measured(save(call, Conditions(snr_db=40, crosstalk_loss_db=15), tmp_path / "call.wav", rng))

    assert_found(call, found)
    assert found.echo is None


@pytest.mark.parametrize(
    ("name", "rate_hz", "subtype"),
    [
        ("a.wav", 8000, "ALAW"),
        ("a.wav", 48_000, "FLOAT"),
        ("a.flac", 44_100, "PCM_24"),
        ("a.mp3", 22_050, None),
        ("a.ogg", 48_000, "OPUS"),
        ("a.au", 8000, "ULAW"),
    ],
)
def test_formats_and_rates_give_the_same_times(call, name, rate_hz, subtype, tmp_path):
    pair = soxr.resample(np.c_[call.caller, call.agent] / 12, RATE_HZ, rate_hz)
    soundfile.write(tmp_path / name, pair, rate_hz, subtype)

    in_band = truth(call, Conditions(mu_law=rate_hz == 8000))
    assert_found(replace(call, overlaps=in_band), measured(tmp_path / name))


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus")])
def test_what_phones_and_browsers_save_gives_the_same_times(call, name, codec, tmp_path):
    frame = av.AudioFrame.from_ndarray(np.stack([call.caller, call.agent]) / 12, "fltp", "stereo")
    frame.sample_rate, frame.pts = RATE_HZ, 0
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream(codec, RATE_HZ, layout="stereo")
        container.mux(stream.encode(frame) + stream.encode(None))

    assert_found(call, measured(tmp_path / name))


def test_the_caller_may_be_on_the_second_channel(call, tmp_path, rng):
    path = save(replace(call, caller=call.agent, agent=call.caller), Conditions(), tmp_path / "call.wav", rng)

    assert_found(call, measured(path, caller_channel=1))


@pytest.mark.parametrize(
    ("channels", "cause"),
    [
        (lambda caller, agent: [caller + agent], "is mono"),
        (lambda caller, agent: [caller + agent] * 2, "same mixed sound"),
        (lambda caller, agent: [caller + agent, (caller + agent) / 10], "same mixed sound"),
        (lambda caller, agent: [caller + 0.6 * agent, 0.6 * caller + agent], "same mixed sound"),
        (lambda caller, agent: [caller + agent, 0 * agent], "silent on the agent's channel"),
        (lambda caller, agent: [caller, agent, agent], "has 3 channels"),
        (lambda caller, agent: [caller[:100], agent[:100]], "less than 500 ms"),
        (lambda caller, agent: [caller * np.nan, agent], "not numbers"),
    ],
)
def test_a_file_that_does_not_keep_the_sides_apart_is_refused_with_why(call, channels, cause, tmp_path):
    soundfile.write(
        tmp_path / "a.wav", np.transpose(channels(call.caller, call.agent)) / 20, RATE_HZ, "FLOAT"
    )

    with pytest.raises(BadAudio, match=cause):
        measured(tmp_path / "a.wav")


@pytest.mark.parametrize("content", [b"", b"file,region\n", b"ffconcat version 1.0\nfile call.wav\n"])
def test_what_is_not_itself_audio_is_refused(call, content, tmp_path, rng):
    save(call, Conditions(), tmp_path / "call.wav", rng)
    (tmp_path / "a.wav").write_bytes(content)

    with pytest.raises(BadAudio, match="not audio"):
        measured(tmp_path / "a.wav")


def test_a_recording_past_the_limit_is_refused(call, tmp_path, rng, monkeypatch):
    monkeypatch.setattr(reading, "MAX_HOURS", 2 / 3600)

    with pytest.raises(BadAudio, match="is longer than"):
        measured(save(call, Conditions(), tmp_path / "call.wav", rng))


def test_a_longer_call_keeps_its_times_across_windows_and_takes_no_more_memory(
    call, tmp_path, rng, monkeypatch
):
    monkeypatch.setattr(listening, "_WINDOW_FRAMES", 400)
    peaks, length_ms = [], len(call.agent) / PER_MS
    for times in 2, 8:
        ((onset_ms, stop_ms),) = call.overlaps
        placed = [(onset_ms + number * length_ms, stop_ms) for number in range(times)]
        longer = Call(np.tile(call.caller, times), np.tile(call.agent, times), placed)
        path = save(longer, Conditions(snr_db=35), tmp_path / "call.wav", rng)
        tracemalloc.start()
        found = measured(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert_found(longer, found)

    assert peaks[1] - peaks[0] < path.stat().st_size / 2


@pytest.mark.parametrize(
    ("sound", "outcome"), [("key", "inconclusive"), ("knock", "inconclusive"), ("none", "fail")]
)
def test_a_stop_for_a_key_or_a_noise_is_not_blamed_on_the_agent(sound, outcome, tmp_path, rng):
    prompt = talk(synthesised("calm"), 6000, lambda: 100, rng)
    end = 4000 * PER_MS + np.abs(prompt[4000 * PER_MS :][: 500 * PER_MS]).argmax()
    agent, line = np.r_[silence(4000), prompt[:end], silence(2000)], synthesised("brisk")[2]
    caller, at_s = np.zeros_like(agent), np.arange(200 * PER_MS) / (1000 * PER_MS)
    caller[1000 * PER_MS :][: len(line)] = line / line.std()
    sounds = {
        "key": np.sin(2 * np.pi * 770 * at_s) + np.sin(2 * np.pi * 1336 * at_s),
        "knock": 2 * rng.standard_normal(len(at_s)) * np.exp(-at_s * 10),
    }
    caller[end + 3600 * PER_MS :][: len(at_s)] = sounds.get(sound, 0)

    found = measured(save(Call(caller, agent, []), Conditions(snr_db=40), tmp_path / "call.wav", rng))

    assert [(each.check, each.outcome) for each in found.scoring.verdicts] == [("completes", outcome)]
