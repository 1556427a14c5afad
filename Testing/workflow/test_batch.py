import csv
import shutil
import subprocess
import sys
from contextlib import suppress

import psutil


def batch(*arguments):
    """The finished command, and every address on which it or a child listened."""
    command = [sys.executable, "-c", "from prereglib.cli.main import main; main()", "batch", *map(str, arguments)]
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
    assert (out / "=P01/targets.csv").read_bytes() == (out / rows[2]["case"] / "targets.csv").read_bytes()
    assert not any(b"Quixotica" in path.read_bytes() for path in out.rglob("*.*") if path.is_file())

    cases[1].write_text(sound)
    code, stdout, stderr, _ = batch(*cases, "-o", out, "--workers", 1)
    assert (code, stderr, stdout.count(": unchanged"), stdout.count(": done")) == (0, "", 2, 1)
    assert "3 of 3 cases" in (out / "cohort.html").read_text(encoding="utf-8")
