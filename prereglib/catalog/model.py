"""The organ model: all that is known of one organ before surgery."""

from dataclasses import dataclass, field

import numpy as np

from prereglib.catalog.deformation import GridModes, TissuePoints
from prereglib.catalog.volume import Volume
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh


@dataclass(frozen=True, eq=False)
class Catalog:
    """The deformed shapes that an organ's modes were drawn from."""

    loads: tuple[str, ...]
    """What caused each of the S shapes."""
    weights: np.ndarray
    """(S, K): each shape, as weights of the modes."""
    variance_share: np.ndarray
    """(K,): the share of the shapes' variance that each mode explains."""


@dataclass(frozen=True, eq=False)
class OrganModel:
    """Positions are in the CT's frame: LPS, in millimetres."""

    name: str
    surface: Mesh
    """The closed outer surface, including any tumour that bulges from the organ."""
    structures: dict[str, Mesh]
    """Tumours, vessels and whatever else moves with the organ."""
    exposure_mm: dict[str, np.ndarray]
    """For each structure that reaches the outer surface, a value (V,) on each vertex of `surface`.

    It is positive where that structure is what one sees, and crosses zero on the rim of that patch.
    """
    modes: GridModes
    catalog: Catalog | None = None
    healthy: tuple[str, ...] = ()
    """The structures that are no tumours, such as vessels."""
    cut_vertices: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    """(N,): the vertices of `surface` on a flat face where the scan ended. The real organ goes on past them."""

    def embed_surface(self) -> TissuePoints:
        """The vertices of `surface`, as points that move with the tissue."""
        return self.modes.embed(self.surface.vertices_mm)

    def touches_cut(self, corners: np.ndarray) -> np.ndarray:
        """Whether each face or surface point, given by its vertices (N, C), is on a cut and so is not real."""
        return np.isin(corners, self.cut_vertices).sum(axis=1) > 0

    @property
    def tumours(self) -> tuple[str, ...]:
        return tuple(name for name in self.structures if name not in self.healthy)

    @property
    def meshes(self) -> dict[str, Mesh]:
        """The organ's surface and its structures, by name."""
        return {self.name: self.surface, **self.structures}

    def summary(self) -> str:
        """One line of volumes, in which a wrong label or two exchanged files stand out."""
        organ, *others = (f"{name} ({mesh.volume_mm3 / 1000:.1f} mL)" for name, mesh in self.meshes.items())
        return f"{organ} has {self.modes.mode_count} modes" + (f", and carries {', '.join(others)}" if others else "")


def check_ct_holds(ct: Volume, model: OrganModel) -> None:
    index = ct.indices(model.surface.vertices_mm)
    inside = ((index >= -1) & (index <= ct.values.shape)).all(axis=1).mean()
    if inside < 0.5:
        raise InputError(
            f"Only {inside:.0%} of '{model.name}' lies within the CT. Check that it was segmented on this scan, and "
            "that a mesh is not in RAS while it is read as LPS."
        )
