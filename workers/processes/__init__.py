"""The processes that run jobs: local ones, and Celery workers."""
