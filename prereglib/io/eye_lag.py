from prereglib.io.eye_checks import _find_lag as find_lag  # noqa: F401
