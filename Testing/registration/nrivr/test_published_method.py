from dataclasses import replace

import numpy as np
import pytest
from shapes import sphere

from prereglib.errors import InputError
from prereglib.fitting.solver import State, linearise
from prereglib.geometry.pose import nudge, transform
from prereglib.geometry.silhouette import silhouette
from prereglib.registration.nrivr.contour_term import ContourTerm
from prereglib.registration.nrivr.field import NodeField
from prereglib.registration.register import register
from prereglib.registration.settings import RegistrationSettings
from prereglib.registration.sighting import Sighting
from prereglib.registration.still import OrganMarks, Still
from prereglib.registration.surface import PosedSurface


def inputs(phantom, **without):
    left = tuple(replace(each, **without) for each in phantom.annotations if each.eye == "left")
    return OrganMarks(phantom.landmarks_ct_mm, []), phantom.rig, Still(0, {"left": phantom.picture(0)}, left)


def as_published(phantom, model, network, rigid=False, **without):
    marks, rig, still = inputs(phantom, **without)
    return register(model, marks, rig, [still], RegistrationSettings(preset="paper", rigid=rigid), network=network)


def errors_and_radii_mm(phantom, found):
    targets = found.model.modes.embed(np.array(list(phantom.targets_ct_mm.values())))
    truth = np.array([phantom.targets_mm[name][0] for name in phantom.targets_ct_mm])
    return np.linalg.norm(found.estimates[0].locate(targets) - truth, axis=1), found.estimates[0].radius95_mm(targets)


def test_the_field_is_a_weighted_average_and_only_uneven_movement_strains_it(liver):
    field = NodeField.over(liver.surface, 30)
    tissue = field.on_grid(liver.modes).embed(liver.surface.vertices_mm)
    assert np.allclose(tissue.at(np.tile([1.0, -2, 3], 30)) - liver.surface.vertices_mm, (1, -2, 3), atol=1e-4)
    moved_mm = (tissue.at(np.eye(90)[3 * 7 + 2]) - liver.surface.vertices_mm)[:, 2]
    assert np.linalg.norm(liver.surface.vertices_mm[moved_mm.argmax()] - field.nodes_mm[7]) < field.spacing_mm
    incidence = NodeField.over(sphere(), 30).incidence()
    assert np.array_equal(np.sort(incidence[incidence != 0].reshape(-1, 2)), np.tile([-1, 1], (len(incidence), 1)))
    assert np.linalg.matrix_rank(incidence) == 29


def test_bending_follows_the_outline_better_than_a_rigid_fit(liver_still, liver, network):
    true_mask, missed_px = liver_still.silhouette(0, "left", "liver"), {}
    for rigid in (False, True):
        found = as_published(liver_still, liver, network, rigid, lines=())
        vertices_mm = found.estimates[0].locate(found.model.modes.embed(liver.surface.vertices_mm))
        missed_px[rigid] = np.count_nonzero(
            silhouette(liver.surface, vertices_mm, liver_still.rig["left"]) != true_mask
        )
        errors_mm, radii_mm = errors_and_radii_mm(liver_still, found)
        assert found.estimates[0].weights.any() != rigid
        assert rigid or errors_mm.mean() < 8
        assert (errors_mm < radii_mm).all()
    assert missed_px[False] < 0.7 * missed_px[True]


def test_a_mask_alone_is_enough_and_its_radius_is_honest(liver_still, liver, network):
    found = as_published(liver_still, liver, network, clicks_px={}, lines=())
    errors_mm, radii_mm = errors_and_radii_mm(liver_still, found)
    assert errors_mm.mean() < 15
    assert (errors_mm < radii_mm).all()


def test_a_stretch_of_traced_silhouette_gives_a_pose_but_not_a_trusted_one(liver_still, liver, network):
    found = as_published(liver_still, liver, network, clicks_px={}, mask=None)
    assert found.lines[0].distance_px < 3
    assert found.estimates[0].status == "doubtful"


def test_an_outline_without_a_network_is_refused(liver_still, liver):
    with pytest.raises(InputError, match="trained LCENN"):
        as_published(liver_still, liver, None, clicks_px={})


def test_the_contour_term_measures_a_disturbed_pose_through_the_network(liver_still, liver, network):
    truth, camera = liver_still.ct_to_camera(0), liver_still.rig["left"]
    mask = silhouette(liver.surface, transform(truth, liver.surface.vertices_mm), camera)
    evidence = inputs(liver_still, clicks_px={}, lines=(), mask=mask)
    sighting = Sighting("liver", PosedSurface(liver), *evidence, None, RegistrationSettings())
    term = replace(ContourTerm.through(network, sighting.eyes[0].outlines, sighting.evidence[0]), estimate=truth)
    step = np.array([0, 0, 0.01, 0.8, -0.6, 0])
    state = State((nudge(truth, step, network.centre_mm),), np.zeros(0), network.centre_mm)
    equations = linearise(state, [term])
    assert np.allclose(np.linalg.solve(equations.hessian, equations.gradient), step, atol=[0.004] * 3 + [0.3] * 3)
    regulariser = linearise(state, [replace(term, gains=0 * term.gains)])
    assert equations.cost > 1.2 * regulariser.cost
