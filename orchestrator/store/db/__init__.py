"""Reaching the database: its URL, connections, migrations and users' own queries."""
