"""The largest input that the readers accept. Each limit is far above real use; docs/case-file.md lists them."""

TEXT_BYTES = 64 * 2**20
"""Markups, shapes and pose logs. LabelMe embeds the picture, and an hour of poses at 100 Hz is 30 MB."""
VALUES = 2_000_000
"""In one JSON or XML file. Counted before parsing, which takes some 100 bytes for each."""
ROW_LENGTH = 100_000
POSES = 1_000_000
SETTINGS_BYTES = 2**20
"""Case and calibration files."""
SETTINGS_VALUES = 100_000
"""In a case or calibration file. OpenCV's sample stores every corner that it found."""
POINTS = 100_000
"""In one markups or shapes file."""
SHAPES = 2_000
"""In one shapes file."""
ANNOTATIONS = 2_000
PICTURE_SIDE_PX = 8_192
FRAMES = 2_000_000
"""Nine hours at 60 frames a second."""
STILLS = 200
COORDINATE_MM = 1e5
NAME_LENGTH = 100
PATH_LENGTH = 1_000
MASK_PIXELS = 10**9
"""In all of a case's masks: 480 of them at 1080p."""
