"""Damage each reader's sample many times, and list whatever ends in anything but numbers or an InputError.

python Testing/benchmarks/fuzz_readers.py [TRIALS [FILE ...]]
"""

import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from damage import READERS, damaged, write_samples

from prereglib.errors import InputError


def fuzz(path, trials):
    """The first seed of each kind of fault, the number of refusals, and the longest CPU time."""
    sound, faults, refused, longest_s = path.read_bytes(), {}, 0, 0.0
    for seed in range(trials):
        path.write_bytes(damaged(sound, seed))
        start = time.process_time()
        try:
            if not np.isfinite(READERS[path.name](path)).all():
                faults.setdefault("a result that is not finite", seed)
        except InputError as error:
            refused += 1
            if any(str(path.parent) not in line or len(line) > 1500 for line in str(error).splitlines()):
                faults.setdefault(f"a poor message: {str(error).replace(str(path), '')[:60]!r}", seed)
        except Exception as error:
            place = [f for f in traceback.extract_tb(error.__traceback__) if "site-packages" not in f.filename][-1]
            faults.setdefault(f"{type(error).__name__} in {Path(place.filename).name}:{place.lineno}", seed)
        longest_s = max(longest_s, time.process_time() - start)
    path.write_bytes(sound)
    return faults, refused, longest_s


def main(trials="1000", *names):
    warnings.simplefilter("error")
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        write_samples(Path(folder))
        for name in names or READERS:
            faults, refused, longest_s = fuzz(Path(folder) / name, int(trials))
            print(f"{name:22} refused {refused:5} of {trials}, slowest {longest_s:.2f} s", faults or "", flush=True)
            failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
