import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from prereglib.catalog.elasticity import CellBody
from prereglib.catalog.modes import extend_to_grid, principal_modes, unfolding_scales

STRAIN = np.array([[0.02, 0.01, -0.005], [0.003, -0.01, 0.004], [0.0, 0.007, 0.015]])


def block(cells, spacing_mm=2.0):
    return CellBody(np.zeros(3), spacing_mm, np.ones(cells))


def ragged_body():
    fill = np.random.default_rng(0).uniform(0.05, 1, (5, 4, 3))
    fill[3:, 2:] = 0
    return CellBody(np.array([10.0, -20, 5]), 3.0, fill)


@pytest.mark.parametrize("poisson_ratio", [0.0, 0.4, 0.49])
def test_patch_a_uniform_strain_on_the_boundary_is_reproduced_inside_with_its_energy(poisson_ratio):
    body = block((4, 3, 5))
    exact_mm = body.nodes_mm @ STRAIN.T
    stiffness = body.stiffness(7.0, poisson_ratio)
    springs = 1e11 * ((body.nodes == 0) | (body.nodes == (4, 3, 5))).any(axis=1)
    found_mm = body.displace(stiffness, springs, (springs[:, None] * exact_mm)[None])[0]
    assert found_mm == pytest.approx(exact_mm, abs=1e-8)
    shear = 7.0 / (2 * (1 + poisson_ratio))
    lame = 7.0 * poisson_ratio / ((1 + poisson_ratio) * (1 - 2 * poisson_ratio))
    density = lame / 2 * STRAIN.trace() ** 2 + shear * np.square((STRAIN + STRAIN.T) / 2).sum()
    assert exact_mm.ravel() @ stiffness @ exact_mm.ravel() / 2 == pytest.approx(density * 8 * 6 * 10)


@pytest.mark.parametrize("poisson_ratio", [0.0, 0.45])
def test_a_cantilever_converges_on_beam_theory(poisson_ratio):
    length_mm, side_mm, deflections_mm = 100, 10, []
    for across in (1, 2, 4, 8):
        body = block((10 * across, across, across), side_mm / across)
        tip = body.nodes[:, 0] == 10 * across
        forces = np.zeros((1, len(tip), 3))
        forces[0, tip, 2] = 1 / tip.sum()
        moved_mm = body.displace(body.stiffness(1.0, poisson_ratio), 1e12 * (body.nodes[:, 0] == 0), forces)
        deflections_mm.append(moved_mm[0, tip, 2].mean())
    timoshenko_mm = length_mm**3 / (3 * side_mm**4 / 12) + length_mm * 2 * (1 + poisson_ratio) / (5 / 6 * side_mm**2)
    steps_mm = np.abs(np.diff(deflections_mm))
    assert steps_mm[2] < steps_mm[1] / 2.5
    assert deflections_mm[-1] == pytest.approx(timoshenko_mm, rel=0.03)


def test_rigid_motion_costs_no_energy_and_nothing_else_is_free():
    body = ragged_body()
    stiffness = body.stiffness(1.0, 0.4)
    rigid_mm = np.cross([0.1, -0.2, 0.3], body.nodes_mm) + np.array([4, 5, 6])
    assert stiffness @ rigid_mm.ravel() == pytest.approx(0, abs=1e-10)
    assert np.count_nonzero(np.linalg.eigvalsh(stiffness.toarray()) < 1e-6) == 6


def test_solving_by_layers_agrees_with_a_sparse_solver():
    body, rng = ragged_body(), np.random.default_rng(1)
    stiffness, springs = body.stiffness(1.0, 0.4), rng.uniform(0, 0.1, len(body.nodes))
    forces = rng.normal(size=(3, len(springs), 3))
    expected = spsolve((stiffness + sparse.diags_array(np.repeat(springs, 3))).tocsc(), forces.reshape(3, -1).T)
    assert body.displace(stiffness, springs, forces).reshape(3, -1) == pytest.approx(expected.T)


def test_a_uniform_strain_continues_beyond_the_body():
    body = ragged_body()
    grid_mm = body.origin_mm + body.spacing_mm * np.moveaxis(np.indices(body.grid_shape), 0, -1)
    assert extend_to_grid(body, (body.nodes_mm @ STRAIN.T)[None])[..., 0] == pytest.approx(grid_mm @ STRAIN.T, abs=1e-5)


def test_only_a_shape_that_folds_is_scaled_down():
    body = block((3, 3, 3))
    squeezes = np.array([body.nodes_mm * [-share, 0, 0] for share in (0.5, 1.5)])
    gentle, folded = unfolding_scales(body, squeezes)
    assert gentle == 1
    assert 0.75 < 1.5 * folded <= 0.9


def test_principal_modes_recover_known_directions_and_sizes():
    rng = np.random.default_rng(2)
    directions = np.linalg.qr(rng.normal(size=(30, 3)))[0].T
    shapes_mm = (rng.normal(size=(400, 3)) * [10, 3, 0.1] @ directions).reshape(-1, 10, 3)
    modes_mm, weights, _, _ = principal_modes(shapes_mm, np.full(10, 0.1), 0.97)
    assert np.abs(modes_mm.reshape(2, 30) @ directions[:2].T).diagonal() == pytest.approx([10, 3], rel=0.1)
    assert weights.T @ weights / 400 == pytest.approx(np.eye(2), abs=1e-9)
