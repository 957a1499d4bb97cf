import numpy as np
import pytest
import soundfile

from api.cli.commands.library import render
from orchestrator.errors import InputError


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TALKOVER_CACHE_DIR", str(tmp_path / "cache"))


@pytest.mark.parametrize(("preset", "noisy"), [("clean", False), ("car", True)])
def test_render_writes_the_line_and_the_noise_around_it(tmp_path, preset, noisy):
    render(persona="impatient", preset=preset, say="Operator", out=tmp_path / "heard.wav")

    heard, rate_hz = soundfile.read(tmp_path / "heard.wav")
    assert rate_hz == 8000
    assert np.abs(heard).max() > 0.1
    assert heard[:800].any() == heard[-800:].any() == noisy


@pytest.mark.parametrize(
    ("say", "out", "field"),
    [
        ("?!", "a.wav", "--say"),
        ("a" * 501, "a.wav", "--say"),
        ("Hi", "a.mp3", "--out"),
        ("Hi", "/dev/null/a.wav", "--out"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(tmp_path, say, out, field):
    with pytest.raises(InputError) as caught:
        render(say=say, out=tmp_path / out)

    assert [problem.field for problem in caught.value.problems] == [field]
    assert not (tmp_path / out).exists()


def test_an_echo_that_its_codec_cannot_make_is_refused_by_name(tmp_path):
    (tmp_path / "soon.yaml").write_text("{name: soon, echo_loss_db: 10, echo_delay_ms: 20, codec: opus}")

    with pytest.raises(InputError, match=r"soon\.yaml.*echo_delay_ms.*raise echo_delay_ms"):
        render(preset="soon.yaml")
