"""The `prereg` command."""
