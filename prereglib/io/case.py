"""The case file: one patient's inputs and settings, in TOML."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import tomli_w
from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from prereglib.errors import InputError
from prereglib.io import limits
from prereglib.io.atomic import write_text
from prereglib.io.calibration import rigid_pose
from prereglib.io.case_anatomy import AnatomySection
from prereglib.io.schema import InputFile, InputPath, Name, Section, WithPaths, validated
from prereglib.io.text import read_settings
from prereglib.outlining.prompt import OutlinePrompt
from prereglib.registration.settings import RegistrationSettings
from prereglib.tracking.settings import TrackingSettings

VERSION = 1

_keyword = BeforeValidator(
    lambda value: re.sub(r"[ _]", "-", value.strip().lower()) if isinstance(value, str) else value
)
_not_boolean = BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)
_one_or_more = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Layout = Literal["single", "side-by-side", "top-bottom", "interleaved"]
Side = Annotated[int, Field(gt=0, le=limits.PICTURE_SIDE_PX)]
Offset = Annotated[int, Field(ge=-limits.PICTURE_SIDE_PX, le=limits.PICTURE_SIDE_PX)]
Box = tuple[Offset, Offset, Side, Side]
"""Left, top, width and height in pixels."""


class CameraSection(Section):
    calibration: Annotated[list[InputPath], _one_or_more, Field(min_length=1, max_length=2)]
    """One file or folder, or two files: ROS's left and right, or OpenCV's intrinsics and extrinsics."""
    calibration_size: tuple[Side, Side] | None = None
    """The calibrated picture's width and height, for formats that do not store them."""
    baseline_mm: float | None = Field(default=None, gt=0)
    """The distance between the eyes, for a calibration in other units."""
    crop: Box | None = None
    """The part of the calibrated picture that the recording shows. It reaches outside where bars were added."""
    resized: bool = False
    """The recording is the calibrated picture, or its `crop`, scaled to another size."""
    one_eye: bool = False
    """Use the left eye alone."""
    check_stereo: bool = True
    valid_region: InputFile | None = None
    """A mask of the pixels that show the scene, in place of the automatic one."""
    valid_region_right: InputFile | None = None
    exclude: list[Box] = Field(default=[], max_length=100)
    poses: InputFile | None = None
    poses_offset_s: float = 0.0
    """The pose log's time at the first frame."""
    poses_unit: Literal["mm", "cm", "m"] | None = None
    hand_eye: InputFile | None = None
    """A 4×4 matrix from the left camera to the body whose poses are logged."""


class _Pictures(Section):
    layout: Annotated[Layout, _keyword] | None = None
    """How `left` holds both eyes. Full-size layouts are recognised by their size."""
    swap_eyes: bool = False

    @model_validator(mode="after")
    def _one_source_for_each_eye(self) -> Self:
        if self.layout not in (None, "single") and getattr(self, "right", None):
            raise ValueError(f'with layout = "{self.layout}", left holds both eyes; remove right or layout')
        return self


class VideoSection(_Pictures):
    left: InputPath
    """A video file, or a folder of pictures."""
    right: InputPath | None = None
    fps: float | None = Field(default=None, ge=0.01, le=1000)
    """For a folder of pictures, or in place of a file's own timestamps."""
    right_offset_frames: int = Field(default=0, ge=-limits.FRAMES, le=limits.FRAMES)
    """The right file's frame that shows the same moment as the left file's first."""
    ignore_rotation: bool = False


class ImagesSection(_Pictures):
    left: Annotated[list[InputFile], _one_or_more, Field(min_length=1, max_length=limits.STILLS)]
    right: Annotated[list[InputFile], _one_or_more] = Field(default_factory=list)

    @model_validator(mode="after")
    def _pairs(self) -> Self:
        if self.right and len(self.right) != len(self.left):
            raise ValueError(f"left has {len(self.left)} pictures and right has {len(self.right)}; list them in pairs")
        return self


Row = tuple[float, float, float, float]


def _rigid(rows: tuple[Row, ...]) -> tuple[Row, ...]:
    """The nearest exact pose, since a typed one is rounded."""
    return tuple(map(tuple, rigid_pose("the matrix", np.array(rows)).tolist()))


class AnnotationEntry(Section):
    frame: Annotated[int, _not_boolean] = Field(default=0, ge=0, le=limits.FRAMES)
    eye: Annotated[Literal["left", "right"], _keyword] = "left"
    organ: Name | None = None
    mask: InputFile | None = None
    shapes: InputFile | None = None
    outline: WithPaths[OutlinePrompt] | None = None
    """Clicks or patches from which to make the mask."""
    pose: Annotated[tuple[Row, Row, Row, Row], AfterValidator(_rigid)] | None = None
    """The organ's `ct_to_camera` for the left eye: where registration starts, or the fit itself without marks."""
    drawn_on: Annotated[Literal["eye", "frame"], _keyword] | None = None
    """One eye's picture or the packed frame, where a half-size layout makes them the same size."""

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.mask or self.shapes or self.outline or self.pose):
            raise ValueError("give mask, shapes, outline or pose")
        if self.mask and self.outline:
            raise ValueError("give mask or outline, not both")
        return self


class OutputSection(Section):
    masks_every: int = Field(default=10, ge=0)
    """Write masks for every so many video frames; 0 writes none."""
    overlay_width: int = Field(default=960, ge=0, le=limits.PICTURE_SIDE_PX)
    """The most pixels across each eye of the overlay video; 0 writes no overlay."""
    margin_mm: float = Field(default=0.0, ge=0, le=50)
    """The resection margin that the overlay draws around each tumour."""


class Case(Section):
    version: int = Field(default=VERSION, ge=1)
    name: Name | None = None
    """What a batch calls the case. It appears in the cohort table, so it should not identify the patient."""
    anatomy: AnatomySection
    camera: CameraSection | None = None
    video: VideoSection | None = None
    images: ImagesSection | None = None
    annotations: list[AnnotationEntry] = Field(default=[], max_length=limits.ANNOTATIONS)
    registration: WithPaths[RegistrationSettings] = RegistrationSettings()
    tracking: WithPaths[TrackingSettings] = TrackingSettings()
    output: OutputSection = OutputSection()
    _path: Path = PrivateAttr(Path("case.toml"))

    @property
    def path(self) -> Path:
        """The file that this case was read from."""
        return self._path

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.video and self.images:
            raise ValueError("give [video] or [images], not both")
        if self.video or (self.images and len(self.images.left) > 1):
            for number, entry in enumerate(self.annotations, 1):
                if "frame" not in entry.model_fields_set:
                    raise ValueError(f"annotations[{number}].frame is missing")
        if self.camera is None and (self.video or self.images or self.annotations):
            raise ValueError("[camera] with its calibration is missing; pictures and annotations need it")
        return self


def load_case(path: str | Path) -> Case:
    """Read and validate a case file. Every path in the result is absolute and exists."""
    return case_from_dict(read_case_tables(path), path)


def read_case_tables(path: str | Path) -> dict[str, Any]:
    """A case file's content, not yet validated."""
    path = Path(path)
    try:
        return _parse(path)
    except InputError:
        if not path.is_file() or path.suffix.lower() in (".toml", ".txt"):
            raise
        raise InputError(
            f"{path} is not a case file; give a .toml file that names your meshes or segmentation under [anatomy], "
            "and any recording under [video] or [images]. `prereg demo -o demo` writes one to copy, demo/case/case.toml"
        ) from None


def _parse(path: Path) -> dict[str, Any]:
    text = read_settings(path)
    if heading := re.search(r"^[ \t]*\[[ \t]*annotations[ \t]*\]", text, re.MULTILINE):
        line = text.count("\n", 0, heading.start()) + 1
        raise InputError(f"{path}, line {line}: write [[annotations]], with double brackets, above each annotation")
    if any(line.count(".") > 1000 for line in re.findall(r"^[^=\n]*", text, re.MULTILINE)):
        raise InputError(f"{path} is nested too deeply")  # The parser's time grows with the square of a key's parts.
    try:
        return tomllib.loads(_TOKENS.sub(_as_meant, text))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None


def case_from_dict(tables: dict[str, Any], path: str | Path) -> Case:
    """The case that a file at `path` would hold, if these were its tables."""
    version = tables.get("version", VERSION)
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads {VERSION}; update PreRegExtension"
        )
    case = validated(Case, tables, Path(path))
    case._path = Path(path).absolute()
    return case


def save_case(case: Case, path: str | Path) -> None:
    """Write the keys that differ from their defaults, with nearby files named relative to `path`."""
    folder = Path(path).absolute().parent
    tables = case.model_dump(mode="json", exclude_defaults=True, exclude_none=True, context={"folder": folder})
    if case.camera and len(case.camera.calibration) == 1:
        tables["camera"]["calibration"] = tables["camera"]["calibration"][0]
    for table, entry in zip(tables.get("annotations", []), case.annotations, strict=True):
        table.update(frame=entry.frame, eye=entry.eye)
    write_case_tables(path, tables)


def write_case_tables(path: str | Path, tables: dict[str, Any]) -> None:
    """Write a case file's content as it stands, under the format's version."""
    sections: dict[str, Any] = {"version": VERSION} | tables
    # tomli_w would write short entries as one inline array, to which TOML lets nobody add an [[annotations]] table.
    entries = [
        tomli_w.dumps({"annotations": entry}).removeprefix("[annotations]") for entry in sections.pop("annotations", [])
    ]
    write_text(path, "\n[[annotations]]".join([tomli_w.dumps(sections), *entries]))


_TOKENS = re.compile(r"""#.*|'[^'\n]*'?|"(?:[^"\\\n]|\\.)*"?|\xa0""")


def _as_meant(token: re.Match[str]) -> str:
    r"""Read pasted text as it was meant. TOML would turn "data\tumour.stl" into a name with a tab."""
    text = " " if token[0] == "\N{NO-BREAK SPACE}" else token[0]
    unescaped = re.sub(r'\\(\\|"|u[0-9a-fA-F]{4})', "", text)
    return text.replace("\\", "\\\\") if text[0] == '"' and "\\" in unescaped else text
