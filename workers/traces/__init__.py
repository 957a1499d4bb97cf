"""Takes in the events that agents post to `{trace_url}`."""
