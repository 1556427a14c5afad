from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file on one worker, for its fixtures. Tests of the one MRML scene share a worker and a fixed order."""
    items.sort(key=lambda item: item.path.parent.name == "panels")  # Last, since their host adds views to the scene.
    for item in items:
        in_slicer = item.path.parent.name in ("panels", "scene") or item.path.name == "test_run.py"
        item.add_marker(pytest.mark.xdist_group("slicer" if in_slicer else item.path.stem))


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout, which is not ours to ship."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared, which is not distributed")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _cache_folder(tmp_path_factory, worker_id):
    """Keep tests out of the user's cache. Workers share one folder, so that few organ models are built twice."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREREG_CACHE_DIR", str((base if worker_id == "master" else base.parent) / "cache"))
        yield


@pytest.fixture(scope="session")
def kidney_clip(tmp_path_factory):
    """A short stereo clip as a case, with its truth. Copy its folder before changing anything."""
    return _phantom(tmp_path_factory, scene="kidney", frames=12, width=480, height=384)


@pytest.fixture(scope="session")
def liver_still(tmp_path_factory):
    """A stereo still with every kind of mark as a case, with its truth. Copy its folder before changing anything."""
    return _phantom(tmp_path_factory, scene="liver", width=640, height=360, evidence=("landmarks", "mask", "curves"))


def _phantom(tmp_path_factory, **settings):
    from prereglib.phantom.settings import PhantomSettings
    from prereglib.phantom.write import write_phantom

    return write_phantom(tmp_path_factory.mktemp(settings["scene"]), PhantomSettings(**settings))
