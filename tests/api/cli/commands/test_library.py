import pytest
import soundfile

from orchestrator.errors import InputError
from orchestrator.plan.matrix.library import Library, built_in, load_persona, load_preset
from scenarios.script.model import Scenario
from tests.support.cli import talkover


@pytest.mark.parametrize(
    ("command", "name", "load", "least"),
    [("presets", "car", load_preset, 14), ("personas", "calm", load_persona, 8)],
)
def test_built_ins_are_listed_and_each_is_described_as_a_file_of_ones_own(
    tmp_path, command, name, load, least
):
    listed = talkover(tmp_path, command)[1].splitlines()
    (tmp_path / "mine.yaml").write_text(talkover(tmp_path, command, name)[1])

    assert len(listed) >= least
    assert [name, load(name).description] in [line.split(maxsplit=1) for line in listed]
    assert load(str(tmp_path / "mine.yaml")) == load(name)


def test_an_unknown_name_gets_the_nearest(tmp_path):
    assert talkover(tmp_path, "presets", "lapotp") == (
        2,
        "NAME: there is no preset 'lapotp'. Fix: use laptop\n",
    )


def test_a_value_that_reads_like_a_fix_is_quoted_whole(tmp_path):
    (tmp_path / "mine.yaml").write_text("name: mine\ndevice: 'a. Fix: b'")

    with pytest.raises(InputError) as raised:
        load_preset(str(tmp_path / "mine.yaml"))

    assert [problem.cause for problem in raised.value.problems] == ["there is no device 'a. Fix: b'"]


def test_render_with_a_prompt_holds_its_echo(tmp_path):
    for preset in ("clean", "mixing-bridge"):
        talkover(
            tmp_path,
            "render",
            "--preset",
            preset,
            "--prompt",
            "Good morning to you",
            "--out",
            f"{preset}.wav",
        )

    clean, bridged = (
        soundfile.read(tmp_path / f"{name}.wav")[0][:12_000] for name in ("clean", "mixing-bridge")
    )
    assert not clean.any()
    assert bridged.std() > 0.01


def test_scenarios_are_listed_and_each_is_described_as_a_file_of_ones_own(tmp_path):
    listed = [line.split()[0] for line in talkover(tmp_path, "scenarios")[1].splitlines()]
    (tmp_path / "mine.yaml").write_text(talkover(tmp_path, "scenarios", "correction")[1])
    library = Library("scenario", Scenario)

    assert listed == sorted(built_in("scenario"))
    assert library.load(str(tmp_path / "mine.yaml")) == library.load("correction")
