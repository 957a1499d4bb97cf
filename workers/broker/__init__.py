"""Celery on Redis. A message only says where to look: the database is the truth."""
