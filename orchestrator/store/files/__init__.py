"""Files beside the database: recordings, users' audio, and the storage that holds them."""
