"""A run's results, put together for the terminal, pages and reports."""
