"""Audio files as users bring them."""

import io

import numpy as np
import soundfile


def tone(hz=440, *, seconds=1.0, rate_hz=16000, peak=0.5):
    return peak * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate_hz)) / rate_hz)


def encoded(samples=None, rate_hz=16000, kind="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, tone() if samples is None else samples, rate_hz, subtype, format=kind)
    return file.getvalue()


def put(folder, files):
    """Writes bytes or text at each path below the folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
