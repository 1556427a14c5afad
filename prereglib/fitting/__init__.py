"""The state, the solver, the terms that registration and tracking share, and uncertainty."""
