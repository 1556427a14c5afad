import pickle
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from shapes import sphere

from prereglib.cli.main import main
from prereglib.errors import InputError
from prereglib.geometry.mesh import Mesh
from prereglib.io.anatomy_meshes import write_mesh
from prereglib.io.network_file import read_network, write_network
from prereglib.io.pictures import read_picture
from prereglib.registration.nrivr.settings import TrainingSettings
from prereglib.registration.nrivr.weights import NetworkWeights
from prereglib.registration.settings import RegistrationSettings
from prereglib.workflow.network import network_for, train_network

pytest.importorskip("torch")
pytest.importorskip("safetensors")


class CancelledError(Exception):
    pass


def egg(radii_mm):
    ball = sphere(1.0, count=200)
    return Mesh(ball.vertices_mm * radii_mm, ball.faces)


def test_training_learns(weights):
    losses = weights.record.losses
    assert losses[-1].validation < losses[0].validation / 3
    assert weights.record.whole.rotation_deg < 2
    assert weights.record.whole.translation_mm < 3


def test_a_cancelled_training_resumes_to_the_same_weights_and_is_then_cached():
    surfaces, settings, steps = {"egg": egg((70, 50, 30))}, TrainingSettings(steps=96, contours=500), []

    def cancel_at_64(name, done, total):
        if name == "Training LCENN":
            steps.append(done)
            if steps == [0, 32, 64]:
                raise CancelledError

    with pytest.raises(CancelledError):
        train_network(surfaces, settings, progress=cancel_at_64)
    resumed = train_network(surfaces, settings, progress=cancel_at_64)
    train_network(surfaces, settings, progress=cancel_at_64)
    assert steps == [0, 32, 64, 64, 96]
    unbroken = train_network(surfaces, settings, use_cache=False)
    assert resumed.record == unbroken.record
    assert all(np.array_equal(resumed.arrays[name], array) for name, array in unbroken.arrays.items())


def test_patients_are_split_as_in_the_paper_and_never_shared():
    from prereglib.registration.nrivr.training import split_patients

    groups = split_patients(270, 0)
    assert [len(group) for group in groups] == [200, 30, 40]
    assert sorted(np.concatenate(groups)) == list(range(270))
    with pytest.raises(InputError, match="at least three"):
        split_patients(2, 0)


def test_the_command_trains_across_a_folder_for_any_patient(tmp_path, liver):
    for number in range(3):
        write_mesh(tmp_path / "cohort" / f"Jane Doe {number}.stl", egg((70 + 5 * number, 50, 30)))
    output = tmp_path / "out" / "cohort.safetensors"
    run = CliRunner().invoke(
        main, ["train", str(tmp_path / "cohort"), "-o", str(output), "--steps=40", "--contours=500"]
    )
    assert run.exit_code == 0, run.output
    assert read_network(output).record.patients == (1, 1, 1)
    assert b"Jane" not in output.read_bytes()
    assert read_picture(tmp_path / "out" / "cohort-losses.png").std() > 10
    assert network_for(liver, RegistrationSettings(network=output)).size_mm > 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "a.safetensors"], "holds no meshes"),
        (["-o", "a.pt"], "must end in"),
        (["-o", "a.safetensors", "--steps=0"], "steps"),
    ],
)
def test_the_command_explains_a_mistake(tmp_path, options, message):
    run = CliRunner().invoke(main, ["train", str(tmp_path), *options])
    assert run.exit_code == 1
    assert message in run.output


def test_a_file_keeps_the_weights_and_their_assumptions(tmp_path, weights):
    write_network(tmp_path / "réseau.safetensors", weights)
    back = read_network(tmp_path / "réseau.safetensors")
    assert back.record == weights.record
    assert all(np.array_equal(back.arrays[name], array) for name, array in weights.arrays.items())


@pytest.mark.parametrize("fault", ["pickle", "cut", "version", "nan", "shape"])
def test_a_bad_file_is_refused_by_name(tmp_path, weights, liver, fault):
    path, arrays, record = tmp_path / "bad.safetensors", dict(weights.arrays), weights.record
    if fault in ("nan", "shape"):
        arrays["head.0.bias"] = arrays["head.0.bias"] * np.nan if fault == "nan" else np.zeros(3, np.float32)
    write_network(path, NetworkWeights(arrays, record.model_copy(update={"version": 99} if fault == "version" else {})))
    if fault in ("pickle", "cut"):
        path.write_bytes(pickle.dumps(arrays) if fault == "pickle" else path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"bad\.safetensors"):
        network_for(liver, RegistrationSettings(network=path))


def test_no_network_is_used_or_torch_imported_unless_asked_for(liver):
    assert network_for(liver, RegistrationSettings()) is None
    code = "import sys, prereglib.workflow.network, prereglib.workflow.outlines; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
