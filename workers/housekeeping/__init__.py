"""What every server does in the background: schedules, webhooks and retention."""
