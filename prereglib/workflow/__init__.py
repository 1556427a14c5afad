"""The steps that every interface calls."""
