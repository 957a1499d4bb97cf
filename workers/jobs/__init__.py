"""The units of work, the same under Celery and in local processes."""
