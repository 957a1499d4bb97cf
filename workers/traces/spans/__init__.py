"""Takes in OpenTelemetry spans, and reads them into a call's trace."""
