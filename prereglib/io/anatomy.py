"""Reading the structures that a case's `[anatomy]` lists."""

from prereglib.catalog.volume import Shape
from prereglib.errors import InputError
from prereglib.io.case_anatomy import AnatomySection


def read_shapes(section: AnatomySection) -> dict[str, Shape]:
    """Each structure as it was segmented, by name."""
    shapes: dict[str, Shape] = {}
    if section.segmentation or section.masks:
        from prereglib.io.anatomy_segments import read_mask_volume, read_segments

        if section.segmentation:
            shapes |= read_segments(section.segmentation, section.segments)
        for name, path in section.masks.items():
            shapes[name] = mask = read_mask_volume(path)
            if not mask.values.any():
                raise InputError(f"{path}: the mask of '{name}' is empty. Segment it, or leave it out.")
    if section.meshes:
        from prereglib.io.anatomy_meshes import read_mesh

        shapes |= {name: read_mesh(path, section.coordinates) for name, path in section.meshes.items()}
    return shapes
