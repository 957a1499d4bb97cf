"""Files from Hugging Face."""

from contextlib import suppress
from pathlib import Path

REVISIONS = {
    "onnx-community/Kokoro-82M-v1.0-ONNX": "1939ad2a8e416c0acfeecc08a694d14ef25f2231",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "rhasspy/piper-voices": "787e2bde51f316fdd6727dbe37b765f37c766413",
}
"""Pinned, since a model that changed would change what callers say and what checks hear."""


def fetch(repository: str, file: str) -> Path:
    """From the cache if it is there. With no network it raises at once, where the hub's client takes 25 s."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import HfHubHTTPError

    pinned = REVISIONS[repository]
    if isinstance(cached := try_to_load_from_cache(repository, file, revision=pinned), str):
        return Path(cached)
    with suppress(HfHubHTTPError):  # Any answer will do. The download retries those that are worth it.
        get_hf_file_metadata(hf_hub_url(repository, file, revision=pinned))
    return Path(hf_hub_download(repository, file, revision=pinned))
