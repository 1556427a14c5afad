"""Install the committed project in each way that docs/install.md describes, with no extras, and run the demo there.

Each way gets a new environment and home folder outside the checkout. It needs git, a package index and 2 GB of disk.
"""

import argparse
import os
import stat
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
WAYS = ("wheel", "git", "read-only", "offline")
SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"
HIDDEN = ("PYTHON", "PREREG_", "NUMBA_", "XDG_", "MPL")
"""Variables that would let the demo find the checkout or an earlier run's caches."""


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def pip_arguments(way, clone, wheels):
    if way == "git":
        return [f"git+{clone.as_uri()}"]
    if way == "wheel":
        return list(wheels.glob("preregextension-*.whl"))
    return ["--no-index", "--find-links", wheels, "PreRegExtension"]


def make_read_only(folder):
    """Take away the right to write, and give the start of a command that makes root obey that too."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))
    is_root = sys.platform == "linux" and os.geteuid() == 0
    return ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if is_root else []


def check(way, clone, wheels, folder):
    environment, home = folder / "environment", folder / "Fälle 肝臓 (2)"
    home.mkdir()
    venv.create(environment, with_pip=True, symlinks=sys.platform != "win32")
    run(environment / SCRIPTS / "pip", "install", "--quiet", *pip_arguments(way, clone, wheels))
    prefix = make_read_only(environment) if way == "read-only" else []
    installed = set(environment.rglob("*"))

    variables = {name: value for name, value in os.environ.items() if not name.startswith(HIDDEN)}
    variables |= {"HOME": str(home), "PREREG_CACHE_DIR": str(home / "models")}
    run(*prefix, environment / SCRIPTS / "prereg", "demo", "-o", "demo", cwd=home, env=variables)
    if not (home / "demo" / "result" / "targets.csv").is_file():
        sys.exit(f"{way}: the demo wrote no targets.csv")
    if way == "read-only" and set(environment.rglob("*")) != installed:
        sys.exit("read-only: the installation could be written to, so this showed nothing")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--way", choices=WAYS, action="append", help="by default, all of them")
    parser.add_argument("--wheels", type=Path, help="a folder that `pip wheel` has filled, to run with no network")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        clone, wheels = Path(scratch, "clone"), arguments.wheels or Path(scratch, "wheels")
        run("git", "clone", "--quiet", CHECKOUT, clone)
        if not arguments.wheels:
            run(sys.executable, "-m", "pip", "wheel", "--quiet", "--wheel-dir", wheels, clone)
        for way in arguments.way or WAYS:
            with tempfile.TemporaryDirectory() as folder:
                check(way, clone, wheels, Path(folder))
            print(f"{way}: the demo ran", flush=True)


if __name__ == "__main__":
    main()
