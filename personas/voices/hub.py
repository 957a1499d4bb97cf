"""Files from Hugging Face."""

from contextlib import suppress
from pathlib import Path


def fetch(repository: str, file: str) -> Path:
    """From the cache if it is there. With no network it raises at once, where the hub's client takes 25 s."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import HfHubHTTPError

    if isinstance(cached := try_to_load_from_cache(repository, file), str):
        return Path(cached)
    with suppress(HfHubHTTPError):  # Any answer will do. The download retries those that are worth it.
        get_hf_file_metadata(hf_hub_url(repository, file))
    return Path(hf_hub_download(repository, file))
