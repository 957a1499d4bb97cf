"""What is shown of runs and calls, as data and as HTML. The served pages and the one-file report share it."""
