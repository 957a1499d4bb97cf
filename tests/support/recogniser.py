"""An open-vocabulary recogniser that shares nothing with the product: Whisper, converted without torch."""

import json
import re
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs
import soxr

_MODEL = "openai/whisper-base"


def transcribe(samples, rate_hz):
    """Speech as words. Digits are forbidden, so a number is written as it was said."""
    model, figures = _load()
    audio = soxr.resample(np.asarray(samples, np.float32), rate_hz, 16000)
    segments, _ = model.transcribe(
        audio,
        language="en",
        beam_size=1,
        temperature=0,
        without_timestamps=len(audio) <= 30 * 16000,  # Longer audio is cut at a timestamp.
        suppress_tokens=[-1, *figures],
    )
    return " ".join(segment.text.strip() for segment in segments)


def word_error_rate(said, heard):
    import jiwer

    # Only the spelling tells these two apart.
    texts = (text.lower().replace("sometime", "some time") for text in (said, heard))
    return jiwer.wer(*(" ".join(re.findall(r"[a-z0-9']+", text)) for text in texts))


@cache
def _load():
    from faster_whisper import WhisperModel

    folder = platformdirs.user_cache_path("talkover-tests", ensure_exists=True) / _MODEL.replace("/", "-")
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _convert(made := Path(scratch) / "model")
            with suppress(OSError):  # Another process may have got there first.
                made.rename(folder)
    model = WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=1)
    vocabulary = model.hf_tokenizer.get_vocab(with_added_tokens=False)
    return model, [at for token, at in vocabulary.items() if re.search("[0-9$%£]", token)]


def _convert(folder):
    from ctranslate2.specs import WhisperSpec
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    config, generation = (
        json.loads(Path(hf_hub_download(_MODEL, name)).read_bytes())
        for name in ("config.json", "generation_config.json")
    )
    weights = load_file(hf_hub_download(_MODEL, "model.safetensors"))
    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))

    def linear(target, *names):
        matrices = [weights[f"{name}.weight"] for name in names]
        target.weight = np.concatenate(matrices)
        target.bias = np.concatenate(
            [
                weights.get(f"{name}.bias", np.zeros(len(matrix), matrix.dtype))
                for name, matrix in zip(names, matrices, strict=True)
            ]
        )

    def norm(target, name):
        target.gamma, target.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(target, name, groups):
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
