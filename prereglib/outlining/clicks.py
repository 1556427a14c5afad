"""A mask from clicks or a box, by SAM 2.1. Its libraries are the extra `clicks`, and are imported only when needed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from prereglib.errors import InputError
from prereglib.extras import require_extra
from prereglib.outlining.cleaning import clean_mask
from prereglib.outlining.prompt import OutlinePrompt

MODEL = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
FILES = ("config.json", "model.safetensors")
_SIDE_PX = 1024
_MEAN, _DEVIATION = np.array([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], np.float32)


def is_downloaded() -> bool:
    """Whether SAM can be used with neither a folder nor a download."""
    try:
        return bool(_model_folder(download=False))
    except InputError:
        return False


class ClickOutliner:
    """Encodes a picture once, in seconds, and then answers each set of clicks on it in a fraction of one."""

    def __init__(self, folder: Path | None = None, *, download: bool = False) -> None:
        """Load SAM from a folder, or else the downloaded copy. Nothing is fetched unless `download` allows it."""
        require_extra("clicks", "torch", "transformers")
        self._model = _load(Path(folder) if folder else _model_folder(download))
        self._picture: np.ndarray | None = None

    def look_at(self, picture: np.ndarray) -> None:
        """Encode an RGB picture (H, W, 3), unless it is the last one again."""
        import torch

        if self._picture is not None and np.array_equal(picture, self._picture):
            return
        pixels = torch.tensor((picture / np.float32(255) - _MEAN) / _DEVIATION).permute(2, 0, 1)[None]
        square = torch.nn.functional.interpolate(pixels, (_SIDE_PX, _SIDE_PX), mode="bilinear", antialias=True)
        self._embeddings = self._model.get_image_embeddings(square.to(self._model.device))
        self._picture = picture.copy()

    def mask(
        self,
        inside: Sequence[Sequence[float]],
        outside: Sequence[Sequence[float]] = (),
        box: Sequence[float] | None = None,
        valid: np.ndarray | None = None,
    ) -> np.ndarray:
        """The mask (H, W) of what lies under the `inside` pixels or in the box, and not under the `outside` ones."""
        if self._picture is None:
            raise InputError("There is no picture to outline yet; call `look_at` first.")
        height, width = self._picture.shape[:2]
        OutlinePrompt.model_validate({"inside": inside, "outside": outside, "box": box}).check_within(width, height)
        # To SAM, a box is two more clicks, labelled 2 and 3.
        corners = np.sort(np.reshape([] if box is None else box, (-1, 2)).clip(0, (width - 1, height - 1)), axis=0)
        labels = np.array([2, 3][: len(corners)] + [1] * len(inside) + [0] * len(outside))
        points = (np.array([*corners, *inside, *outside]) + 0.5) * _SIDE_PX / (width, height) - 0.5
        # SAM learnt to correct its own last answer, and follows several clicks far worse without one to correct.
        first = len(corners) or 1
        scores = self._answer(points[:first], labels[:first], None)
        if len(points) > first:
            scores = self._answer(points, labels, scores)
        return clean_mask(cv2.resize(scores.cpu().numpy(), (width, height)) > 0, valid, inside, outside)

    def _answer(self, points: np.ndarray, labels: np.ndarray, earlier: Any) -> Any:
        """SAM's most confident mask, as a tensor (256, 256) of log-odds."""
        import torch

        with torch.inference_mode():
            answer = self._model(
                image_embeddings=self._embeddings,
                input_points=torch.tensor(points[None, None], dtype=torch.float32, device=self._model.device),
                input_labels=torch.tensor(labels[None, None], dtype=torch.int32, device=self._model.device),
                input_masks=None if earlier is None else earlier.clamp(-32, 32)[None, None],
                multimask_output=len(points) == 1,
            )
        return answer.pred_masks[0, 0, answer.iou_scores.argmax()]


def _model_folder(download: bool) -> Path:
    require_extra("clicks", "huggingface_hub")
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(MODEL, name, revision=REVISION, local_files_only=not download) for name in FILES]
    except OSError as error:
        if download:
            raise InputError(
                f"{MODEL} could not be downloaded from Hugging Face. Fetch its {' and '.join(FILES)} on another "
                f"computer and name their folder as the outline's `model`. The cause: {str(error).splitlines()[0]}"
            ) from error
        raise InputError(
            f"Outlining by clicks needs {MODEL} (156 MB), which is not on this computer. Allow it with "
            "`download = true`, name a folder that holds it as `model`, or outline with `patches = true`."
        ) from error
    return Path(paths[0]).parent


def _load(folder: Path) -> Any:
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise InputError(f"{folder} lacks SAM 2.1's {' and '.join(missing)}. Weights are read only as safetensors.")
    import torch
    from transformers import Sam2Config, Sam2Model
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        loaded: Any = Sam2Model.from_pretrained(
            folder,
            config=Sam2Config.from_json_file(folder / FILES[0]),
            use_safetensors=True,
            local_files_only=True,
            attn_implementation="sdpa",  # Otherwise the folder's settings could name code to fetch.
            dtype=torch.float32,
            output_loading_info=True,
        )
    except Exception as error:  # A wrong or damaged file surfaces as any of a dozen unrelated errors.
        raise InputError(f"{folder} does not hold a readable SAM 2.1: {error}") from error
    model, report = loaded
    if report["missing_keys"]:
        raise InputError(f"{folder / FILES[1]} lacks some of SAM 2.1's weights.")
    return model.to(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
