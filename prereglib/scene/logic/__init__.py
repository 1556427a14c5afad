"""The calls that the panels and the console make, in Slicer's camelCase. A file has those on one subject.

`catalog`, `registration` and `tracking` gather them into the three modules' logics.
"""

SCENE_NOTICE = (
    "A saved scene is not anonymous: it keeps node names, the video's path, a screenshot and any DICOM details. To "
    "share a result, export it."
)
