"""One module for each family of commands. They import what is heavy only when they run."""
