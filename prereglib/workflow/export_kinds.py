"""What can be exported. Imports nothing, so that a command's help and a panel's list are quick."""

EXPORT_KINDS = {
    "targets": "Each target's position, radius and status, as CSV.",
    "poses": "Each organ's timestamped pose, as CSV.",
    "meshes": "The deformed surfaces, in the camera's frame and in the CT's, as PLY.",
    "transforms": "Deformation and pose as ITK transforms, which Slicer and SimpleITK read.",
    "displacement": "The displacement field in the CT's frame, as NRRD.",
    "ct": "The deformed CT around each organ, as NIfTI. Needs the CT.",
    "masks": "Each structure's whole silhouette, as PNG.",
    "labels": "What each pixel of the good frames shows, for training, with the pictures if there are any.",
    "overlay": "The overlay at full size. Needs the recording.",
    "report": "The HTML report, with pictures if there is a recording.",
    "scene": "A Slicer scene bundle (.mrb).",
}
