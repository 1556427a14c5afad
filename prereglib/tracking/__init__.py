"""Following registered organs through video."""
