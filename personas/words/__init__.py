"""From a line as written to what is said. Planning reads this, so it is light."""
