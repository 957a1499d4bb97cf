"""Piper voices, made repeatable. This is the only module that uses piper-tts, which is GPL-3.0-or-later."""

from __future__ import annotations

import errno
import json
import os
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from personas.voices.base import VoiceError
from personas.voices.hub import REVISIONS, fetch

if TYPE_CHECKING:
    import onnx
    import piper
    from piper.phonemize_espeak import EspeakPhonemizer

_REPOSITORY = "rhasspy/piper-voices"
_CANNOT_STORE = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ENOTDIR)
_ESPEAK_NAMES = {"en_US": "en-us", "en_GB": "en", "fr_FR": "fr", "pt_BR": "pt-br"}
_NOISE_INPUT = "seeded_noise"
_NOISE_LENGTH = 262_139  # Prime, so that wrapping round never lines one channel up with another.


class PiperVoice:
    """A voice such as `en_US-john-medium`, fetched and loaded when it first speaks."""

    def __init__(self, name: str) -> None:
        self.name = name

    def speak(self, text: str, *, rate: float = 1.0, seed: int = 0, rate_hz: int) -> NDArray[np.float32]:
        import soxr

        voice = _load(self.name)
        rng = np.random.default_rng(seed % 2**64)
        sentences = [
            _synthesize(voice, phonemes, rate, rng) for phonemes in voice.phonemize(text) if phonemes
        ]
        if not sentences:
            raise VoiceError(f"the voice {self.name} finds nothing to say in {text!r}", "write it as words")
        samples = soxr.resample(np.concatenate(sentences), voice.config.sample_rate, rate_hz)
        return np.asarray(samples, dtype=np.float32)


def _synthesize(
    voice: piper.PiperVoice, phonemes: list[str], rate: float, rng: np.random.Generator
) -> NDArray[np.float32]:
    config = voice.config
    ids = voice.phonemes_to_ids(phonemes)
    inputs = {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array(
            [config.noise_scale, config.length_scale / rate, config.noise_w_scale], np.float32
        ),
        _NOISE_INPUT: rng.standard_normal(_NOISE_LENGTH, dtype=np.float32),
    }
    if config.num_speakers > 1:
        inputs["sid"] = np.array([config.default_speaker_id], np.int64)
    return np.ravel(voice.session.run(None, inputs)[0])


@lru_cache(maxsize=4)
def _load(name: str) -> piper.PiperVoice:
    model_file, config_file = _fetch(name)

    _silence_the_runtime()
    import onnx
    import piper

    model = onnx.load_model_from_string(model_file.read_bytes())
    _take_noise_from_input(model.graph)
    config = piper.PiperConfig.from_dict(json.loads(config_file.read_bytes()))
    return piper.PiperVoice(session_of(model.SerializeToString()), config)


def session_of(model: str | bytes) -> Any:
    """An ONNX model or its path, to run on one thread."""
    _silence_the_runtime()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def phonemise(text: str, locale: str) -> list[str]:
    """Each sentence in IPA, for voices that have no phonemiser of their own."""
    sentences = _phonemiser().phonemize(_ESPEAK_NAMES.get(locale, locale), text)
    return ["".join(phonemes) for phonemes in sentences if phonemes]


@cache
def _phonemiser() -> EspeakPhonemizer:
    _silence_the_runtime()
    from piper.phonemize_espeak import EspeakPhonemizer

    return EspeakPhonemizer()


def _silence_the_runtime() -> None:
    # It starts its telemetry as it loads, before it can be told anything.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()


def _take_noise_from_input(graph: onnx.GraphProto) -> None:
    """Make each random node read from an input, since the runtime can be seeded only as a model loads."""
    from onnx import TensorProto, helper, parser

    nodes = []
    for index, node in enumerate(graph.node):
        if node.op_type != "RandomNormalLike":
            nodes.append(node)
            continue
        n = f"noise{index}"
        steps = [
            parser.parse_node(step)
            for step in (
                f"{n}_shape = Shape(like)",
                f"{n}_size = ReduceProd<keepdims = 0>({n}_shape)",
                f"{n}_first = Constant<value_int = {index}>()",
                f"{n}_step = Constant<value_int = 1>()",
                f"{n}_length = Constant<value_int = {_NOISE_LENGTH}>()",
                f"{n}_end = Add({n}_first, {n}_size)",
                f"{n}_count = Range({n}_first, {n}_end, {n}_step)",
                f"{n}_at = Mod({n}_count, {n}_length)",
                f"{n}_flat = Gather({_NOISE_INPUT}, {n}_at)",
                f"noise = Reshape({n}_flat, {n}_shape)",
            )
        ]
        steps[0].input[0], steps[-1].output[0] = node.input[0], node.output[0]
        nodes.extend(steps)
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.input.append(helper.make_tensor_value_info(_NOISE_INPUT, TensorProto.FLOAT, [_NOISE_LENGTH]))


def _fetch(name: str) -> list[Path]:
    """The model and its configuration."""
    from huggingface_hub import constants
    from huggingface_hub.errors import RemoteEntryNotFoundError

    model = "/".join([name.partition("_")[0], *name.split("-"), f"{name}.onnx"])
    files, revision = [model, f"{model}.json"], REVISIONS[_REPOSITORY]
    try:
        return [fetch(_REPOSITORY, file) for file in files]
    except RemoteEntryNotFoundError as error:
        raise VoiceError(
            f"there is no Piper voice {name}",
            f"choose one at https://huggingface.co/{_REPOSITORY}/tree/{revision}, such as en_US-john-medium",
        ) from error
    except Exception as error:  # The hub's client lets those of its HTTP library through.
        if isinstance(error, OSError) and error.errno in _CANNOT_STORE:
            raise VoiceError(
                f"the voice {name} cannot be stored in {constants.HF_HUB_CACHE}: {error.strerror}",
                "set HF_HOME to a folder that you can write to",
            ) from error
        raise VoiceError(
            f"the voice {name} is not cached and could not be downloaded ({type(error).__name__})",
            f"on a machine with a network, run `uvx --from huggingface-hub hf download {_REPOSITORY} "
            f"{' '.join(files)} --revision {revision} --cache-dir voices`, "
            f"and copy what is in voices/ into {constants.HF_HUB_CACHE}",
        ) from error
