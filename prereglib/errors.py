"""The error that users are meant to read."""


class InputError(ValueError):
    """The input cannot give a result. The message names the file or item, the cause and what to do next."""
