import json

import numpy as np
import pytest
from damage import READERS, damaged, write_samples

from prereglib.errors import InputError
from prereglib.io import limits


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    write_samples(folder)
    return folder


@pytest.fixture
def sample(samples, name):
    content = (samples / name).read_bytes()
    yield samples / name
    (samples / name).write_bytes(content)


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_gives_finite_numbers_or_a_short_message_that_names_it(sample, name):
    sound = sample.read_bytes()
    assert np.isfinite(READERS[name](sample)).all()
    messages = []
    for seed in range(24):
        sample.write_bytes(damaged(sound, seed))
        try:
            assert np.isfinite(READERS[name](sample)).all()
        except InputError as error:
            messages += str(error).splitlines()
    assert messages
    assert [message for message in messages if str(sample.parent) not in message or len(message) > 1500] == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("case.toml", "a = " + "[" * 100_000),
        ("case.toml", "a." * 100_000 + "a = 1"),
        ("shapes.json", "[" * 100_000),
        ("calibration.yaml", "M1: " + "[" * 100_000),
    ],
    ids=["toml arrays", "toml keys", "json", "yaml"],
)
def test_deep_nesting_is_refused(sample, name, content):
    sample.write_text(content)
    with pytest.raises(InputError, match="nested too deeply"):
        READERS[name](sample)


@pytest.mark.parametrize("name", ["case.toml", "calibration.yaml", "shapes.json", "points.csv", "poses.csv"])
def test_a_huge_file_is_refused_unread(sample, name):
    with sample.open("wb") as file:
        file.truncate(limits.TEXT_BYTES + 1)
    with pytest.raises(InputError, match="the limit for such a file"):
        READERS[name](sample)


@pytest.mark.parametrize(
    ("name", "unit", "count"),
    [("shapes.json", "[],", limits.VALUES), ("points.csv", "\n", limits.POINTS), ("poses.csv", ",", limits.ROW_LENGTH)],
)
def test_too_many_values_are_refused_before_parsing(sample, name, unit, count):
    sample.write_text(unit * (count + 1))
    with pytest.raises(InputError, match=f"the limit is {count:,}"):
        READERS[name](sample)


@pytest.mark.parametrize("name", ["points.mrk.json"])
def test_a_long_list_of_faults_stops_at_the_first(sample, name):
    sample.write_text(json.dumps({"markups": [{"controlPoints": [1] * 1000}] * 10}))
    with pytest.raises(InputError) as refusal:
        READERS[name](sample)
    assert len(str(refusal.value).splitlines()) == 1
