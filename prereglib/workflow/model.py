"""Building a case's model file, with pictures of it, ahead of surgery."""

from dataclasses import replace
from pathlib import Path

from prereglib import __version__
from prereglib.catalog.anatomy import attach_marks
from prereglib.io.anatomy import read_marks
from prereglib.io.case import Case
from prereglib.io.model_file import ModelFile, write_models
from prereglib.io.network_file import read_network, write_network
from prereglib.io.results_folder import file_name, staged_outputs
from prereglib.progress import Progress, silent
from prereglib.workflow.load import input_paths, open_case
from prereglib.workflow.prepare import check_ct, prepare_models

MODEL_FILE, NETWORK_FILE = "model.npz", "network.safetensors"


def build_model(
    case: str | Path | Case,
    folder: str | Path,
    *,
    preset: str | None = None,
    export_catalog: bool = False,
    network: Path | None = None,
    cache: bool = True,
    progress: Progress = silent,
) -> ModelFile:
    """Write model.npz into the folder, with each organ's pictures and, if asked, its catalog's shapes.

    A trained `network` is stored beside the model file, which names it, so that a case needs only the model.
    """
    from prereglib.io.anatomy_catalogs import write_catalog
    from prereglib.review.catalog_pictures import write_catalog_pictures

    case = open_case(case, preset)
    section, marks = case.anatomy, read_marks(case.anatomy)
    weights = read_network(network) if network else None
    inputs = [path for _, path in input_paths(case)]
    with staged_outputs(folder, "organ model", expected=[MODEL_FILE], inputs=inputs) as staging:
        preset = (case.tracking if case.video else case.registration).preset
        content = prepare_models(
            section, preset=preset, seed=case.registration.seed, use_cache=cache, progress=progress
        )
        attach_marks(content.organs, *marks, follows=section.follows)
        check_ct(section, content.organs)
        more = {"PreRegExtension": __version__, "network": NETWORK_FILE if weights else None}
        content = replace(content, record=content.record | more)
        write_models(staging / MODEL_FILE, content.organs, content.notes, content.record)
        if weights:
            write_network(staging / NETWORK_FILE, weights)
        for done, (name, model) in enumerate(content.organs.items()):
            progress("Drawing the catalog", done, len(content.organs))
            write_catalog_pictures(staging / "pictures" / file_name(name), model)
            if export_catalog:
                write_catalog(staging / "catalog" / file_name(name), model)
    return content
