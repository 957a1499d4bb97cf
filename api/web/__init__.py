"""The pages, and the one-file report that shares their templates."""
