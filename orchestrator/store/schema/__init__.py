"""The shape of the database: its tables, the views that users query, and the factors that both follow."""
