"""A route's profile in plain words, for `talkover check` and a run's page."""

from scenarios.timeline.profile import Profile


def describe_profile(profile: Profile) -> dict[str, str]:
    """By topic. The agent's own words are in it, as they were heard."""
    background, filler_ms = profile.background_dbfs, profile.filler_ms
    return {
        "background": "none" if background is None else f"a steady sound at {background:.0f} dBFS",
        "greeting": _greeting(profile),
        "idle timer": _idle_timer(profile),
        "thinking": "typing, music or tones before a reply" if profile.thinking_sounds else "no sound",
        "fillers": "none heard" if filler_ms is None else f"up to {_seconds(filler_ms)}, before the answer",
        "reply time": _reply_time(profile),
        "stopping": _stopping(profile),
    }


def _seconds(length_ms: float) -> str:
    return f"{length_ms / 1000:.1f} s"


def _greeting(profile: Profile) -> str:
    if profile.greeting_ms is None and profile.greeting_stops is None:
        return "heard, but not timed" if profile.greets else "none heard"
    length = (
        "not heard to its end" if profile.greeting_ms is None else f"{_seconds(profile.greeting_ms)} long"
    )
    stops = {True: ", and it stops for the caller", False: ", and it plays on over the caller", None: ""}
    return length + stops[profile.greeting_stops]


def _idle_timer(profile: Profile) -> str:
    if profile.idle_after_ms is None:
        return "no idle prompt heard"
    said = " or ".join(f'"{words}"' for words in profile.idle_words)
    return (
        f"after {_seconds(profile.idle_after_ms)} of silence it {f'says {said}' if said else 'speaks again'}"
    )


def _reply_time(profile: Profile) -> str:
    if profile.reply_ms is not None:
        return f"{profile.reply_ms:.0f} ms at its quickest"
    return "it did not answer" if profile.answers is False else "no reply was timed"


def _stopping(profile: Profile) -> str:
    if profile.stop_ms is None:
        return "it was not heard to stop a reply"
    how = f": {profile.stops_by.told}" if profile.stops_by else ""
    return f"{profile.stop_ms:.0f} ms after the caller cuts in{how}"
