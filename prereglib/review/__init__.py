"""Pictures and figures for judging a result."""
