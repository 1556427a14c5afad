"""A procedural patient and operation whose truth is known."""
