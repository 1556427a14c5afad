import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from prereglib.errors import InputError
from prereglib.workflow.worker.process import Worker

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}


@pytest.fixture
def worker():
    worker = Worker(environment=ENVIRONMENT)
    yield worker
    worker.close()


def events(worker):
    deadline = time.monotonic() + 50
    while worker.busy:
        assert time.monotonic() < deadline
        if event := worker.next_event():
            yield event
        else:
            time.sleep(0.002)


def run(worker, task, **arguments):
    worker.submit(f"worker_test_tasks:{task}", **arguments)
    return list(events(worker))


def test_tasks_share_one_process_and_report_in_order(worker):
    first, second = run(worker, "count", total=50), run(worker, "count", total=1)
    assert [content for kind, content in first if kind == "number"] == list(range(50))
    assert first[-2] == ("progress", ("Counting", 50, 50))
    assert first[-1] == second[-1]
    assert first[-1].content != os.getpid()


def test_a_cancel_keeps_what_was_finished_and_the_process(worker):
    worker.submit("worker_test_tasks:count", total=10**6)
    seen = []
    for event in events(worker):
        seen.append(event)
        worker.cancel()
    numbers = [content for kind, content in seen if kind == "number"]
    assert seen[-1].kind == "cancelled"
    assert numbers == list(range(len(numbers))) != []
    assert run(worker, "count", total=1)[-1].kind == "done"


def test_a_task_that_ignores_a_cancel_is_ended(worker):
    worker.submit("worker_test_tasks:ignore_cancel")
    kinds = []
    for event in events(worker):
        kinds.append(event.kind)
        worker.cancel()
    assert kinds == ["number", "cancelled"]
    assert worker.process.poll() is not None
    assert not worker.folder.exists()


@pytest.mark.parametrize(
    ("how", "kind", "words"),
    [
        ("input", "refused", "Fälle 肝臓: no such organ"),
        ("import", "refused", "a_package_that_is_absent"),
        ("crash", "refused", "stopped with code 3. Zugriff verweigert"),
        ("bug", "failed", "ZeroDivisionError"),
    ],
)
def test_failures_are_named(worker, how, kind, words):
    (event,) = run(worker, "fail", how=how)
    assert event.kind == kind
    assert words in event.content


def test_a_missing_python_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no-python.*could not be started"):
        Worker(str(tmp_path / "no-python"))


def test_frames_cross_in_both_directions_and_late_ones_are_dropped(worker):
    picture = np.random.default_rng(0).integers(0, 256, (500, 700, 3), np.uint8)
    worker.submit("worker_test_tasks:invert_frame")
    for event in events(worker):
        if event.kind == "question":
            worker.answer((3, picture))
    frame, inverted = worker.shown.take()
    assert frame == 4
    np.testing.assert_array_equal(inverted, 255 - picture)
    assert worker.shown.take() is None


def test_a_task_runs_after_one_that_nobody_waits_for(worker):
    worker.prepare("worker_test_tasks:a_task_that_is_absent")
    assert [kind for kind, _ in run(worker, "count", total=1)] == ["number", "progress", "done"]


def test_a_path_is_sent_without_naming_the_workers_pathlib(worker):
    """Python 3.13 keeps its classes in a module that Slicer's 3.12 lacks."""
    assert run(worker, "where")[-1].content == Path("Fälle") / "case.toml"
    assert b"pathlib" not in (worker.folder / "events-1").read_bytes()


def test_the_worker_ends_when_the_application_dies():
    application = """
import os
from prereglib.workflow.worker.process import Worker
worker = Worker()
worker.submit("worker_test_tasks:ignore_cancel")
while worker.next_event() is None:
    pass
print(worker.folder, flush=True)
os._exit(1)
"""
    output = subprocess.run([sys.executable, "-c", application], env=ENVIRONMENT, capture_output=True, text=True)
    folder = Path(output.stdout.strip())
    assert folder.name.startswith("prereg-worker-")
    deadline = time.monotonic() + 20
    while (folder / "events-1").exists() and time.monotonic() < deadline:  # Removing it is the worker's last act.
        time.sleep(0.01)
    assert not (folder / "events-1").exists()
