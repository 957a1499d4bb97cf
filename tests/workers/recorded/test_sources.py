import numpy as np
import pytest
import soundfile

from orchestrator.plan.inputs.blobs import BadAudio
from orchestrator.plan.inputs.call_metadata import read_metadata
from workers.recorded.reading import RATE_HZ, open_tracks
from workers.recorded.sources import files_in, find_calls


def export(folder, names):
    """A name that ends in 2 has two signals, and one that ends in = has one signal twice."""
    rng = np.random.default_rng(1)
    for name in names.split():
        (path := folder / name.rstrip("2=")).parent.mkdir(parents=True, exist_ok=True)
        noise = rng.uniform(-0.1, 0.1, (8000, 2 if name.endswith("2") else 1))
        soundfile.write(path, noise.repeat(2, axis=1) if name.endswith("=") else noise, 8000)
    return list(files_in(folder))


def calls_in(folder, names, caller_channel=0):
    legs = ((call.path, call.agent_leg) for call in find_calls(export(folder, names), caller_channel).calls)
    return ["+".join(str(leg.relative_to(folder)) for leg in each if leg) for each in legs]


@pytest.mark.parametrize(
    ("names", "calls"),
    [
        ("7-assistant.wav 7-customer.flac", ["7-customer.flac+7-assistant.wav"]),
        ("7/Agent.WAV 7/Caller.WAV", ["7/Caller.WAV+7/Agent.WAV"]),
        ("bot/1.wav bot/2.wav user/1.wav user/2.wav", ["user/1.wav+bot/1.wav", "user/2.wav+bot/2.wav"]),
        ("agent-1-agent.wav= agent-1-caller.wav=", ["agent-1-caller.wav+agent-1-agent.wav"]),
        ("7-in.wav 7-out.wav 7.wav", ["7-in.wav+7-out.wav"]),
        ("7-assistant.wav 7-customer.wav 7-mono.wav 7-stereo.wav2", ["7-customer.wav+7-assistant.wav"]),
        ("c/assistant.wav c/customer.wav c/stereo.wav2", ["c/customer.wav+c/assistant.wav"]),
        ("c/recording.wav c/recording_multichannel.wav2", ["c/recording_multichannel.wav"]),
        ("c/agent.wav c/recording.wav2 c/user.wav", ["c/user.wav+c/agent.wav"]),
        ("7.ogg2 7.wav2 8.ogg2", ["7.wav", "8.ogg"]),
        ("inbound-1.wav2 outbound-1.wav2", ["inbound-1.wav", "outbound-1.wav"]),
        ("1-caller.wav 2-agent.wav", ["1-caller.wav", "2-agent.wav"]),
        ("a/7-caller.wav b/7-agent.wav", ["a/7-caller.wav", "b/7-agent.wav"]),
        ("7.wav2 ._7.wav .talkover/8.wav2", ["7.wav"]),
    ],
)
def test_each_call_of_an_export_is_found_once(tmp_path, names, calls):
    assert calls_in(tmp_path, names) == calls


def test_the_callers_channel_swaps_only_legs_that_are_named_by_direction(tmp_path):
    found = calls_in(tmp_path, "1-in.wav 1-out.wav 2-bot.wav 2-user.wav", caller_channel=1)

    assert found == ["1-out.wav+1-in.wav", "2-user.wav+2-bot.wav"]


def test_a_mono_file_of_another_length_is_not_taken_for_a_mix(tmp_path):
    files = [*export(tmp_path, "stereo.wav2"), click(tmp_path / "mono.wav", 1, 3, 8000)]

    assert [call.path for call in find_calls(files, 0).calls] == files


def test_three_legs_are_refused_and_none_is_guessed_at(tmp_path):
    found = find_calls(export(tmp_path, "7-caller.wav 7-user.wav 7-agent.wav"), 0)

    assert (found.calls, len(found.refused)) == ([], 3)


@pytest.mark.parametrize("name", ["7", "7-caller.wav", "7-agent", "day"])
def test_a_row_of_metadata_may_name_either_leg_the_call_or_its_own_folder(tmp_path, name):
    (call,) = find_calls(export(tmp_path, "day/7-caller.wav day/7-agent.wav"), 0).calls
    (tmp_path / "m.csv").write_text(f"file,device\n8,android\n{name},ios\n")

    assert read_metadata(tmp_path / "m.csv", [call.path], {call.path: call.aliases})[0].device == "ios"


def click(path, at_s, length_s, rate_hz):
    samples = np.zeros(round(length_s * rate_hz))
    samples[round(at_s * rate_hz)] = 0.5
    soundfile.write(path, samples, rate_hz)
    return path


def test_legs_of_other_rates_and_formats_keep_their_times(tmp_path):
    caller, agent = click(tmp_path / "c.wav", 1.5, 3.1, 8000), click(tmp_path / "a.flac", 2.25, 3, 44_100)

    with open_tracks(caller, caller_channel=1, agent_leg=agent) as tracks:
        assert (tracks.read(0, tracks.length).argmax(axis=1) / RATE_HZ).tolist() == [1.5, 2.25]
        assert tracks.duration_ms == 3100


@pytest.mark.parametrize(
    ("length_s", "told"), [(2.7, "may not start together"), (0, "'a.wav', that is broken")]
)
def test_a_leg_that_is_shorter_or_broken_is_named(tmp_path, length_s, told):
    caller, agent = click(tmp_path / "c.wav", 1, 3, 8000), tmp_path / "a.wav"
    agent.write_text("not audio")
    if length_s:
        click(agent, 1, length_s, 8000)

    with pytest.raises(BadAudio) as refused, open_tracks(caller, agent_leg=agent):
        pass

    assert told in refused.value.cause
