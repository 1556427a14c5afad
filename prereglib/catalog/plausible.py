"""Refusing anatomy that cannot be a patient's, with the measured value and its likely cause."""

from collections.abc import Sequence

import numpy as np

from prereglib.catalog.parts import Part, millilitres
from prereglib.catalog.volume import Shape
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh

SHORTEST_ORGAN_MM, LONGEST_ORGAN_MM = 30, 600
"""The shortest is longer than a liver given in centimetres."""
SHORTEST_STRUCTURE_MM, LONGEST_STRUCTURE_MM = 0.5, 2500
FARTHEST_TUMOUR_MM, FARTHEST_STRUCTURE_MM = 15, 100
LARGEST_TUMOUR = 4
"""As a multiple of its organ's volume."""
CLEARLY_ROUNDER = 1.3


def check_reach(name: str, shape: Shape) -> None:
    """Refuse, before any work is done, a shape that is not in millimetres."""
    points_mm = shape.vertices_mm if isinstance(shape, Mesh) else shape.corners_mm
    if not np.isfinite(points_mm).all():
        raise InputError(f"'{name}' has coordinates that are not numbers. Export it again.")
    length_mm = float(np.ptp(points_mm, axis=0).max()) if len(points_mm) else 0.0
    if length_mm > LONGEST_STRUCTURE_MM or 0 < length_mm < SHORTEST_STRUCTURE_MM:
        raise _wrong_unit(name, length_mm)


def check_not_its_tumour(name: str, organ: Sequence[Part], tumour_name: str, tumour: Sequence[Part]) -> None:
    """Refuse an organ that is a lump on its own tumour. A real tumour may outgrow a kidney, so size is not enough."""
    ratio = millilitres(tumour) / millilitres(organ)
    if ratio <= 1 or not (touching := [part for part in tumour if part.meets(organ[0])]):
        return
    if ratio > LARGEST_TUMOUR or organ[0].roundness > CLEARLY_ROUNDER * touching[0].roundness:
        raise InputError(
            f"{_exchanged(name, organ, tumour_name, tumour)} If they are not, include '{tumour_name}' in the organ's "
            "segment, or leave it out of the catalog's `tumours` if it is no tumour."
        )


def check_not_its_vessel(name: str, organ: Sequence[Part], vessel_name: str, vessel: Sequence[Part]) -> None:
    """Refuse a vessel that is both larger and more solid than its organ."""
    if vessel[0].volume_mm3 > organ[0].volume_mm3 and vessel[0].roundness > organ[0].roundness:
        raise InputError(f"{_exchanged(name, organ, vessel_name, vessel)} If they are not, rename '{vessel_name}'.")


def check_organ_size(name: str, body: Sequence[Part]) -> None:
    length_mm = float(np.ptp(np.vstack([part.points_mm for part in body]), axis=0).max())
    if not SHORTEST_ORGAN_MM <= length_mm <= LONGEST_ORGAN_MM:
        raise _wrong_unit(name, length_mm)
    if 1000 * millilitres(body) < 1e-3 * length_mm**3:
        raise InputError(
            f"'{name}' is {length_mm:.0f} mm long but encloses only {millilitres(body):.2g} mL, so it is no solid "
            "organ. Give the organ's whole surface."
        )


def check_structure_place(name: str, parts: Sequence[Part], organ: str, body: Sequence[Part], is_tumour: bool) -> None:
    """Refuse a structure that lies nowhere near the organ that it is to follow."""
    gap_mm = min(part.gap_mm(body) for part in parts)
    if gap_mm > (FARTHEST_TUMOUR_MM if is_tumour else FARTHEST_STRUCTURE_MM):
        raise InputError(
            f"'{name}' lies {gap_mm:.0f} mm from '{organ}', too far to move with it. Check that both come from one "
            "scan, and that one is not in RAS and the other in LPS."
        )


def _exchanged(name: str, organ: Sequence[Part], other_name: str, other: Sequence[Part]) -> str:
    return (
        f"The organ '{name}' has {millilitres(organ):.1f} mL and '{other_name}' has {millilitres(other):.1f} mL. "
        "By their sizes and shapes, their files or labels look exchanged."
    )


def _wrong_unit(name: str, length_mm: float) -> InputError:
    if length_mm < 0.6:
        advice = "It looks to be in metres: scale it by 1000."
    elif length_mm < SHORTEST_ORGAN_MM:
        advice = "If it is in centimetres, scale it by 10; otherwise check that this is the right segment."
    else:
        advice = "Check its unit, and that this is the right segment."
    return InputError(
        f"'{name}' is {length_mm:.3g} mm long, but an organ measures {SHORTEST_ORGAN_MM} to {LONGEST_ORGAN_MM} mm. "
        + advice
    )
