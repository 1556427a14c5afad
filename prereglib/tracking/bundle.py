"""Keyframes and anchors adjusted together, so that later views improve the first registration.

Each keyframe has its own pose and weights. Each anchor is free in space, which is what triangulates it between the
eyes and over time, and is drawn to the organ's surface, which is what passes that depth on to the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.spatial import KDTree

from prereglib.catalog.deformation import TissuePoints
from prereglib.fitting.matches import Matches
from prereglib.fitting.solver import State, Term, linearise
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.view import SurfacePoints
from prereglib.tracking.anchors import Anchors
from prereglib.tracking.motion import MEASURED_WEIGHTS
from prereglib.tracking.organ import Organ
from prereglib.tracking.recovery import Features
from prereglib.tracking.texture import Texture

LEAST_DRIFT = 0.25
_OWN = 0.05
"""The share of a keyframe's deformation, in variance, that is like no other keyframe's."""
_SURFACE_MM = 0.45
"""How far a well-fitted model's surface still lies from the true one."""
_CORRELATION_MM = 8.0
"""The width of surface over which that error is alike."""


@dataclass(eq=False)
class Keyframe:
    state: State
    texture: Texture
    edges: list[Matches]
    features: Features | None = None
    drift: float = 1.0
    """How far its shape seems to be from the first keyframe's, as a share of the usual. A keyframe at the same point
    of a breath is nearly a rigid copy of the first, and so says far more about depth."""

    def forget(self, slots: np.ndarray) -> None:
        self.texture = self.texture[~np.isin(self.texture.slots, slots)]


def adjust(organ: Organ, keyframes: Sequence[Keyframe], anchors: Anchors, first: Term, drift_size: float) -> np.ndarray:
    """Take one Gauss-Newton step, in place, and return the covariance of the first keyframe's unknowns.

    `first` is the first keyframe's own evidence and shape prior. `drift_size` is the usual standard deviation
    of another keyframe's weights from its weights.
    """
    size = keyframes[0].state.size
    slots = np.unique(np.concatenate([keyframe.texture.slots for keyframe in keyframes]))
    own, own_gradient = _surface_equations(organ, anchors, slots, keyframes[0].state.weights)
    hessian, gradient = np.zeros((len(keyframes) * size,) * 2), np.zeros(len(keyframes) * size)
    coupling: np.ndarray = np.zeros((len(slots), 3, len(gradient)))
    for index, keyframe in enumerate(keyframes):
        state, block = keyframe.state, slice(index * size, (index + 1) * size)
        # Every keyframe sees much the same outline of the same imperfect mesh.
        edges = [replace(term, share=term.share / len(keyframes)) for term in keyframe.edges]
        equations = linearise(state, [*edges, *([] if index else [first])])
        seen = keyframe.texture
        system = replace(seen, tissue=anchors.tissue[seen.slots]).matches(keyframe.drift).linearised(state)[0]
        products = system.T @ system
        hessian[block, block] = equations.hessian + products[:-1, :-1]
        gradient[block] = equations.gradient + products[-1, :-1]
        rows, where = system.reshape(-1, 3, size + 1), np.searchsorted(slots, seen.slots)
        by_anchor = (rows[:, :, 3:6] @ state.poses[0][:3, :3]).transpose(0, 2, 1)
        products = by_anchor @ rows
        own[where] += by_anchor @ by_anchor.transpose(0, 2, 1)
        coupling[where, :, block] = products[:, :, :-1]
        own_gradient[where] += products[:, :, -1]
    _hold_shapes(keyframes, drift_size, hessian, gradient)

    # Each anchor touches only its own three unknowns, so the Schur complement removes them cheaply.
    whitening = np.linalg.inv(np.linalg.cholesky(own))
    coupling = (whitening @ coupling).reshape(-1, len(gradient))
    own_gradient = (whitening @ own_gradient[:, :, None]).ravel()
    factor = cho_factor(hessian - coupling.T @ coupling, lower=True, check_finite=False)
    step = -cho_solve(factor, gradient - own_gradient @ coupling, check_finite=False)
    anchor_steps_mm = whitening.transpose(0, 2, 1) @ (own_gradient + coupling @ step).reshape(-1, 3, 1)

    anchors.tissue.mean_mm[slots] -= anchor_steps_mm[:, :, 0]
    turned_from = keyframes[0].state.poses[0][:3, :3]
    for keyframe, part in zip(keyframes, step.reshape(-1, size), strict=True):
        keyframe.state = keyframe.state.moved(part)
    anchors.axes_mm[slots] = keyframes[0].state.poses[0][:3, :3].T @ turned_from @ anchors.axes_mm[slots]
    anchors.last_found[np.setdiff1d(anchors.slots, slots)] = -1  # Nothing ties these to the corrected model.
    root = solve_triangular(factor[0], np.eye(len(gradient), size), lower=True, check_finite=False)
    return root.T @ root


def _hold_shapes(keyframes: Sequence[Keyframe], drift_size: float, hessian: np.ndarray, gradient: np.ndarray) -> None:
    """Add the prior on how the keyframes' shapes differ from the first's, and note each one's `drift`.

    Breathing and prodding repeat themselves, so the differences are much alike. Their covariance between keyframes is
    therefore taken from the differences themselves.
    """
    weights = np.array([keyframe.state.weights for keyframe in keyframes])
    differences = np.eye(len(weights))[1:] - np.eye(len(weights))[0]
    drifts = differences @ weights / drift_size
    covariance = drifts @ drifts.T / MEASURED_WEIGHTS + LEAST_DRIFT**2 * np.eye(len(drifts))
    covariance += _OWN * np.diag(covariance.diagonal())
    information = differences.T @ np.linalg.solve(covariance * drift_size**2, differences)
    unknowns = np.arange(len(gradient)).reshape(len(weights), -1)[:, 6:]
    hessian[unknowns[:, None], unknowns] += information[:, :, None]
    gradient[unknowns] += information @ weights
    for keyframe, variance in zip(keyframes[1:], covariance.diagonal(), strict=True):
        keyframe.drift = min(float(np.sqrt(variance)), 2.0)


def _surface_equations(
    organ: Organ, anchors: Anchors, slots: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The Hessians (N, 3, 3) and gradients (N, 3) that draw anchors to the surface.

    Anchors slide over the model as its registration changes, so each first takes the modes of the point under it.
    """
    surface, points_mm = organ.deformed(weights), anchors.tissue[slots].at(weights)
    under, normals = _nearest(surface, points_mm)
    tissue = organ.vertices.blended(under)
    anchors.tissue.modes_mm[slots] = tissue.modes_mm
    anchors.tissue.mean_mm[slots] = TissuePoints(points_mm, tissue.modes_mm).at(-weights)
    heights_mm = np.einsum("ij,ij->i", normals, points_mm - under.blend(surface.vertices_mm))
    crowd = KDTree(points_mm).query_ball_point(points_mm, _CORRELATION_MM / 2, return_length=True)
    information = 1 / (crowd * (_SURFACE_MM**2 + (heights_mm / 2.5) ** 2))
    hessians = information[:, None, None] * normals[:, :, None] * normals[:, None] + 1e-5 * np.eye(3)
    return hessians, (information * heights_mm)[:, None] * normals


def _nearest(surface: Mesh, points_mm: np.ndarray) -> tuple[SurfacePoints, np.ndarray]:
    """Each point's foot on the plane of the face whose centre is nearest, and that face's normal."""
    centres_mm = surface.vertices_mm[surface.faces.T].sum(axis=0) / 3
    corners = surface.faces[KDTree(centres_mm, balanced_tree=False, compact_nodes=False).query(points_mm)[1]]
    arms_mm = surface.vertices_mm[corners] - points_mm[:, None]
    areas = np.cross(np.roll(arms_mm, -1, axis=1), np.roll(arms_mm, -2, axis=1))
    normals = areas.sum(axis=1)
    lengths = np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    shares = np.clip(np.einsum("nci,ni->nc", areas, normals) / lengths**2, -1, 2)
    return SurfacePoints(corners, shares + (1 - shares.sum(axis=1, keepdims=True)) / 3), normals / lengths
