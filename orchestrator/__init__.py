"""Plans calls, stores them and draws conclusions from them."""
