"""OpenAI's Whisper base, fetched from Hugging Face and converted for faster-whisper without torch."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from personas.voices.hub import fetch
from scenarios.language.words import RecognitionError

MODEL = "openai/whisper-base"
_RATE_HZ = 16_000
_WINDOW_S = 30
# Nobody speaks faster. On noise Whisper can repeat itself for hundreds of tokens.
_TOKENS_PER_S, _MOST_TOKENS = 8, 220
_OWN_CODES = {"nb": "no", "jv": "jw", "fil": "tl", "cmn": "zh"}
# With less silence after the speech, it starts over more often.
_SILENCE_S, _FRAMES_PER_S, _OPENING_LETTERS = 8, 100, 8


def transcribe(
    model: Any,
    samples: NDArray[np.float32],
    rate_hz: int,
    forbidden: Sequence[int] = (),
    language: str = "en",
) -> str:
    """`samples` run from -1 to 1. `forbidden` are tokens that may not be written."""
    length_s = len(samples) / rate_hz
    segments, _ = model.transcribe(
        soxr.resample(samples, rate_hz, _RATE_HZ),
        language=_known(model, language),
        beam_size=1,
        temperature=0,
        without_timestamps=length_s <= _WINDOW_S,  # Longer audio is cut at a timestamp.
        condition_on_previous_text=False,
        max_new_tokens=min(_MOST_TOKENS, 12 + round(length_s * _TOKENS_PER_S)),
        suppress_tokens=[-1, *forbidden],
    )
    return " ".join(segment.text.strip() for segment in segments)


def transcribe_quickly(
    model: Any, samples: NDArray[np.float32], rate_hz: int, language: str, *, careful: bool
) -> str:
    """Unless `careful`, the window is cut to the speech, which takes a quarter of the time."""
    from faster_whisper.tokenizer import Tokenizer

    audio = soxr.resample(samples, rate_hz, _RATE_HZ)[-_WINDOW_S * _RATE_HZ :]
    length_s = len(audio) / _RATE_HZ
    frames = (_WINDOW_S if careful else min(_WINDOW_S, int(length_s) + _SILENCE_S)) * _FRAMES_PER_S
    features = model.feature_extractor(np.pad(audio, (0, frames * _RATE_HZ // _FRAMES_PER_S - len(audio))))
    tokens = Tokenizer(
        model.hf_tokenizer, multilingual=True, task="transcribe", language=_known(model, language)
    )
    opening = [*tokens.sot_sequence, tokens.no_timestamps]
    (result,) = model.model.generate(
        model.encode(features[:, :frames]),
        [opening],
        beam_size=1,
        # The library writes up to half of this.
        max_length=2 * min(_MOST_TOKENS, 12 + round(length_s * _TOKENS_PER_S)),
    )
    text: str = tokens.decode(result.sequences_ids[0]).strip()
    # In a short window it may reach the end and start over.
    again = text.casefold().find(f" {text[:_OPENING_LETTERS].casefold()}", _OPENING_LETTERS)
    return (
        text[:again]
        if again > 0 and text.casefold().startswith(text[again + 1 :][:again].casefold())
        else text
    )


def _known(model: Any, language: str) -> str:
    language = _OWN_CODES.get(language, language)
    if language not in model.supported_languages or language == "yue":  # Only larger models have that one.
        raise RecognitionError(
            f"the speech recogniser does not know the language {language}. Fix: send the words in the trace"
        )
    return language


@cache
def load(cache_dir: Path, compute_type: str = "int8") -> Any:
    """The model, on one thread, so that live calls keep the other cores."""
    from faster_whisper import WhisperModel

    folder = cache_dir / "models" / MODEL.replace("/", "-")
    if not folder.exists():
        _install(folder)
    try:
        return WhisperModel(str(folder), device="cpu", compute_type=compute_type, cpu_threads=1)
    except Exception as error:  # The tokenizer raises a bare Exception.
        raise RecognitionError(
            f"the speech recogniser in {folder} could not be loaded ({type(error).__name__}). "
            "Fix: delete that folder, and it is made again"
        ) from error


def _install(folder: Path) -> None:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _convert(made := Path(scratch) / "model")
            with suppress(OSError):  # Another process may have got there first.
                made.rename(folder)
    except Exception as error:  # The hub's client lets those of its HTTP library through.
        raise RecognitionError(
            f"the speech recogniser {MODEL} could not be downloaded and stored ({type(error).__name__}). "
            f"Fix: run once on a machine with a network, and copy its models/{folder.name} to {folder}"
        ) from error


def _convert(folder: Path) -> None:
    from ctranslate2.specs import WhisperSpec
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    config, generation = (
        json.loads(fetch(MODEL, name).read_bytes()) for name in ("config.json", "generation_config.json")
    )
    weights = load_file(fetch(MODEL, "model.safetensors"))
    tokenizer = Tokenizer.from_file(str(fetch(MODEL, "tokenizer.json")))

    def linear(target: Any, *names: str) -> None:
        matrices = [weights[f"{name}.weight"] for name in names]
        target.weight = np.concatenate(matrices)
        target.bias = np.concatenate(
            [
                weights.get(f"{name}.bias", np.zeros(len(matrix), matrix.dtype))
                for name, matrix in zip(names, matrices, strict=True)
            ]
        )

    def norm(target: Any, name: str) -> None:
        target.gamma, target.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(target: Any, name: str, groups: Sequence[Sequence[str]]) -> None:
        norm(target.layer_norm, f"{name}_layer_norm")
        for layer, group in zip(target.linear, [*groups, ["out"]], strict=True):
            linear(layer, *(f"{name}.{part}_proj" for part in group))

    spec = WhisperSpec(
        *(
            config[f"{side}_{size}"]
            for side in ("encoder", "decoder")
            for size in ("layers", "attention_heads")
        )
    )
    for side, stack in (("model.encoder", spec.encoder), ("model.decoder", spec.decoder)):
        stack.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
        norm(stack.layer_norm, f"{side}.layer_norm")
        for index, layer in enumerate(stack.layer):
            name = f"{side}.layers.{index}"
            attention(layer.self_attention, f"{name}.self_attn", ["qkv"])
            if stack is spec.decoder:
                attention(layer.attention, f"{name}.encoder_attn", ["q", "kv"])
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{name}.fc1")
            linear(layer.ffn.linear_1, f"{name}.fc2")
    linear(spec.encoder.conv1, "model.encoder.conv1")
    linear(spec.encoder.conv2, "model.encoder.conv2")
    spec.decoder.embeddings.weight = weights["model.decoder.embed_tokens.weight"]
    spec.decoder.projection.weight = spec.decoder.embeddings.weight

    spec.register_vocabulary([tokenizer.id_to_token(at) for at in range(config["vocab_size"])])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.validate()
    spec.optimize(quantization="int8")
    folder.mkdir()
    spec.save(str(folder))
    tokenizer.save(str(folder / "tokenizer.json"))
