"""One organ's parts and its tumours as one solid with a closed surface, and its structures' surfaces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from prereglib.catalog.fill import fill, sample, smooth_without_shrinking
from prereglib.catalog.parts import Body, Part, merge
from prereglib.catalog.repair import join, manifold
from prereglib.catalog.scan_edge import find_cut_vertices
from prereglib.catalog.surfaces import contour, distance_from_rim_mm, simplify
from prereglib.catalog.volume import Volume, lattice_around
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh

ORGAN_FACES, TUMOUR_FACES, STRUCTURE_FACES = 6000, 1500, 12000
WORKING_VOXELS = 1.2e6
MOST_EXACT_FACES = 100_000
"""A finer mesh is quicker to reduce by way of the working lattice, whose own surface has about this many."""
ORGAN_BLUR_MM, TUMOUR_BLUR_MM = 1.0, 0.3
SEALED_ALONE = 10
"""So many of the largest parts are each sealed to the organ; the rest, all at once."""
WIDEST_CHANNEL_MM = 16.0
"""A channel up to this wide that a vessel's own label cuts through its organ is filled."""


@dataclass(frozen=True, eq=False)
class CleanOrgan:
    name: str
    surface: Mesh
    structures: dict[str, Mesh]
    exposure_mm: dict[str, np.ndarray]
    solid: Volume
    """How full of the organ, with its tumours, each voxel is."""
    masks: dict[str, np.ndarray]
    """Each structure's voxels, on the solid's lattice."""
    tumours: tuple[str, ...]
    cut_vertices: np.ndarray

    @property
    def meshes(self) -> dict[str, Mesh]:
        return {self.name: self.surface, **self.structures}


def make_solid(
    name: str, body: Body, followers: dict[str, list[Part]], tumours: Sequence[str], notes: list[str]
) -> CleanOrgan:
    """The organ of these parts, with the structures that follow it. What had to change is added to the notes."""
    own_tumours = tuple(structure for structure in followers if structure in tumours)
    lumps = [part for tumour in own_tumours for part in followers[tumour] if any(own.meets(part) for own in body)]
    lattice = _lattice(body + lumps, WORKING_VOXELS)
    masks = {structure: _fill_parts(parts, lattice) > 0.5 for structure, parts in followers.items()}
    from_masks = all(isinstance(part.shape, Volume) for part in body + lumps)
    segmented = _fill_parts(body + lumps, lattice, ORGAN_BLUR_MM) if from_masks else _seal_seams(body + lumps, lattice)
    vessels = [masks[structure] for structure in followers if structure not in tumours]
    with_cavities = _fill_channels(segmented, vessels, lattice.spacing_mm[0])
    solid = lattice.holding(_one_solid(with_cavities))
    if solid.values.max() <= 0.5:
        raise InputError(f"'{name}' is too thin to be a solid organ.")
    notes += _changes(name, segmented, solid)

    surface = body[0].shape
    # A sound surface that needed nothing added is more exact as it came than through any lattice.
    if not (isinstance(surface, Mesh) and _can_keep(surface, solid, with_cavities)):
        surface = contour(solid if from_masks else solid.holding(smooth_without_shrinking(solid.values, 0.7)))
    surface = manifold(simplify(surface, ORGAN_FACES))
    cut_vertices = find_cut_vertices(surface)
    if len(cut_vertices):
        notes.append(f"{name}: it ends in a flat face, as where a scan stops. That face is not fitted to the pictures.")

    structures = {
        structure: _structure_surface(structure, parts, structure in tumours) for structure, parts in followers.items()
    }
    exposure_mm = {}
    for tumour in own_tumours:
        share = _surface_share(_fill_parts(followers[tumour], lattice), solid, surface)
        if share.max() > 0.5:
            exposure_mm[tumour] = distance_from_rim_mm(surface, share - 0.5)
    return CleanOrgan(name, surface, structures, exposure_mm, solid, masks, own_tumours, cut_vertices)


def _lattice(parts: Sequence[Part], voxels: float) -> Volume:
    """A lattice of about that many voxels, with room for the parts' own voxels and their blur."""
    points_mm = np.vstack([part.points_mm for part in parts])
    voxel_mm = max(part.shape.spacing_mm.max() if isinstance(part.shape, Volume) else 0 for part in parts)
    bounds_mm = np.array([points_mm.min(axis=0) - voxel_mm, points_mm.max(axis=0) + voxel_mm])
    return lattice_around(bounds_mm, float(np.cbrt(np.ptp(bounds_mm, axis=0).prod() / voxels)), margin=3)


def _fill_parts(parts: Sequence[Part], lattice: Volume, blur_mm: float = 0.0) -> np.ndarray:
    return np.max([fill(shape, lattice, blur_mm) for shape in merge(parts)], axis=0)


def _changes(name: str, segmented: np.ndarray, solid: Volume) -> list[str]:
    """Notes on what was filled and removed to make the solid."""
    filled_ml = np.count_nonzero(solid.values - segmented > 0.5) * solid.voxel_mm3 / 1000
    removed_ml = np.count_nonzero(segmented - solid.values > 0.5) * solid.voxel_mm3 / 1000
    notes = []
    if filled_ml >= 0.01:
        notes.append(f"{name}: filled {filled_ml:.2f} mL of cavities and channels.")
    if removed_ml >= 0.01:
        notes.append(f"{name}: removed {removed_ml:.2f} mL of loose pieces.")
    return notes


def _seal_seams(parts: list[Part], lattice: Volume) -> np.ndarray:
    """The union of parts whose surfaces were made one by one, and so leave cracks where they should meet."""
    union = _fill_parts(parts[:1], lattice, ORGAN_BLUR_MM)
    rest = sorted(parts[1:], key=lambda part: -part.volume_mm3)
    for group in filter(None, [*([part] for part in rest[:SEALED_ALONE]), rest[SEALED_ALONE:]]):
        added = _fill_parts(group, lattice, ORGAN_BLUR_MM)
        if (added <= union).all():
            continue
        seam = ndimage.maximum_filter(union > 0.5, 5) & ndimage.maximum_filter(added > 0.5, 5)
        union = np.maximum(union, added)
        union[seam] = ndimage.grey_closing(union, 3)[seam]
    return union


def _fill_channels(organ: np.ndarray, vessels: list[np.ndarray], spacing_mm: float) -> np.ndarray:
    """Add the stretches of vessel that run through the organ, where its own label leaves them out."""
    cut_out = np.any([*vessels, np.zeros_like(organ)], axis=0) & (organ < 0.5)
    if not cut_out.any():
        return organ
    # A channel is where a ball of the widest channel's size cannot reach from outside.
    radius = WIDEST_CHANNEL_MM / 2 / spacing_mm
    margin = int(radius) + 1
    centres = ndimage.distance_transform_edt(np.pad(organ < 0.5, margin, constant_values=True)) > radius
    enclosed = ndimage.distance_transform_edt(~centres)[(slice(margin, -margin),) * 3] > radius + 1
    return np.where(ndimage.maximum_filter(cut_out, 5) & enclosed, np.float32(1), organ)


def _one_solid(filled: np.ndarray) -> np.ndarray:
    """The largest connected piece, with its cavities filled."""
    pieces, count = ndimage.label(filled > 0.5)
    if count > 1:
        loose = (pieces > 0) & (pieces != np.bincount(pieces.ravel())[1:].argmax() + 1)
        filled = np.where(loose, np.float32(0), filled)
    spaces, count = ndimage.label(filled <= 0.5)
    if count > 1:
        outside = spaces == spaces[0, 0, 0]
        filled = np.where(ndimage.maximum_filter(~outside & (spaces > 0), 5) & ~outside, np.float32(1), filled)
    return filled


def _can_keep(mesh: Mesh, solid: Volume, with_cavities: np.ndarray) -> bool:
    """Whether the mesh is light, and is the solid's boundary: nothing was added outside it, and no wall lies within."""
    if len(mesh.faces) > MOST_EXACT_FACES:
        return False
    volume_mm3 = solid.values.sum(dtype=float) * solid.voxel_mm3
    added = np.minimum(with_cavities, solid.values) - fill(mesh, solid)
    return abs(manifold(mesh).volume_mm3 / volume_mm3 - 1) < 0.005 and added.max() < 0.6


def _structure_surface(name: str, parts: list[Part], is_tumour: bool) -> Mesh:
    faces = min(TUMOUR_FACES + 300 * (len(parts) - 1), STRUCTURE_FACES) if is_tumour else STRUCTURE_FACES
    meshes = [
        part.shape if isinstance(part.shape, Mesh) else _mask_surface(part, part.shape, is_tumour) for part in parts
    ]
    surface = simplify(join(meshes), faces)
    if not len(surface.faces):
        raise InputError(f"'{name}' is too small to have a surface. Segment it, or leave it out.")
    return surface


def _mask_surface(part: Part, mask: Volume, is_tumour: bool) -> Mesh:
    """Smoothing thins what is only a voxel or two across, so the surface takes the level that keeps the volume."""
    lattice = _lattice([part], np.clip(8 * mask.values.size, 8000, 1e5 if is_tumour else 3e6))
    filled = lattice.holding(fill(mask, lattice, TUMOUR_BLUR_MM if is_tumour else 0))
    mesh = contour(filled)
    if len(mesh.faces) and mesh.volume_mm3 > 0.99 * part.volume_mm3:
        return mesh
    low, high = 0.1, 0.5
    for _ in range(6):
        mesh = contour(filled, level := (low + high) / 2)
        low, high = (level, high) if len(mesh.faces) and mesh.volume_mm3 > part.volume_mm3 else (low, level)
    return mesh


def _surface_share(structure: np.ndarray, solid: Volume, surface: Mesh) -> np.ndarray:
    """The share (V,) of the tissue just under each vertex that belongs to the structure."""
    sigma = max(1 / solid.spacing_mm[0], 0.7)
    own, whole = (
        sample(solid.holding(ndimage.gaussian_filter(values, sigma)), surface.vertices_mm)
        for values in (np.minimum(structure, solid.values), solid.values)
    )
    return own / np.maximum(whole, 0.05)
