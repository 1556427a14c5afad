import csv
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from prereglib.workflow.batch import CaseOutcome, _outcomes

pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")


def batch(*arguments):
    """The finished command, and every address on which it or a child listened."""
    command = [sys.executable, "-m", "prereglib", "batch", *map(str, arguments)]
    addresses = set()
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while True:
            try:
                stdout, stderr = process.communicate(timeout=0.4)
            except subprocess.TimeoutExpired:
                with suppress(psutil.Error):
                    for each in (process, *process.children(recursive=True)):
                        addresses |= {link.laddr.ip for link in each.net_connections() if link.status == "LISTEN"}
            else:
                return process.returncode, stdout, stderr, addresses


def test_a_batch_finishes_past_a_broken_case_and_reruns_only_what_changed(liver_still, tmp_path):
    cases = [shutil.copytree(liver_still.case_path.parent, tmp_path / f"Quixotica {i}") / "case.toml" for i in range(3)]
    sound = cases[0].read_text()
    cases[0].write_text(f'name = "=P01"\n{sound}')
    cases[1].write_text(f"colour = 1\n{sound}")
    out = tmp_path / "out"

    code, stdout, stderr, addresses = batch(*cases, "-o", out, "--workers", 1)
    assert (code, stdout.count(": done"), addresses) == (1, 2, {"127.0.0.1"})
    assert "unknown key colour" in stderr
    assert len(stderr.splitlines()) == 2
    with (out / "cohort.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["outcome"] for row in rows] == ["done", "failed", "done"]
    assert rows[0]["case"] == "'=P01"
    assert sum(float(rows[0][f"share_{status}"]) for status in ("good", "doubtful", "lost")) == pytest.approx(1, 0.01)
    assert (out / "=P01/targets.csv").read_bytes() == (out / rows[2]["case"] / "targets.csv").read_bytes()
    assert not any(b"Quixotica" in path.read_bytes() for path in out.rglob("*.*") if path.is_file())

    cases[1].write_text(sound)
    code, stdout, stderr, _ = batch(*cases, "-o", out, "--workers", 1)
    assert (code, stderr, stdout.count(": unchanged"), stdout.count(": done")) == (0, "", 2, 1)
    assert "3 of 3 cases" in (out / "cohort.html").read_text(encoding="utf-8")


def test_a_case_that_kills_its_worker_fails_alone_and_our_environment_is_kept(tmp_path):
    import dask.config

    from prereglib.workflow.cluster import local_client

    def run_one(path, folder):
        if path.name == "fatal":
            os._exit(1)
        return CaseOutcome(path, folder)

    before = dict(os.environ)
    # With no second chances, one death is enough for Dask to give up on all that waited on the worker.
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), local_client(1, 1) as client:
        outcomes = list(_outcomes(client, run_one, {tmp_path / name: tmp_path for name in ("fatal", "sound")}))
        on_ctrl_c = client.submit(signal.getsignal, signal.SIGINT).result()
    assert on_ctrl_c == signal.SIG_IGN, "a worker would print a traceback"
    assert {outcome.case_path.name: bool(outcome.error) for outcome in outcomes} == {"fatal": True, "sound": False}
    assert os.environ == before
