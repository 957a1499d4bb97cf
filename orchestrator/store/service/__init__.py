"""What only a service keeps: schedules, tokens, webhooks and its users' library."""
