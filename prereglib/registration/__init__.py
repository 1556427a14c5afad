"""Fitting organ models to annotated still pictures."""
