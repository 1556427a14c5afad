"""What the sections of a case file are made of."""

import difflib
import os
import reprlib
import typing
import unicodedata
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    WrapSerializer,
)

from prereglib.errors import InputError
from prereglib.io import limits

Model = TypeVar("Model", bound=BaseModel)
_IN_TOML_TERMS = {
    "model_type": "Input should be a table of keys",
    "dict_type": "Input should give each entry a name, as in { kidney = ..., tumour = ... }",
}


class Section(BaseModel):
    """A table of the case file. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def resolve_path(value: object, folder: Path) -> Path:
    """The absolute path that a case in `folder` means, whichever system's separators it uses."""
    if not isinstance(value, str | os.PathLike) or not str(value).strip():
        raise ValueError("expected a file name in quotes")
    if len(str(value)) > limits.PATH_LENGTH:
        raise ValueError(f"the file name has {len(str(value))} characters; the limit is {limits.PATH_LENGTH}")
    text = str(value).strip().replace("\\", "/") if isinstance(value, str) else str(value)
    if PureWindowsPath(text).drive.endswith(":") and not Path(text).is_absolute():
        raise ValueError(f"{value} is on a Windows drive that this computer lacks; give it relative to the case file")
    return (folder / os.path.expanduser(text)).absolute()  # noqa: PTH111 (Path.expanduser raises on "~draft.png")


def relative_path(path: Path, folder: Path) -> str:
    """How a case in `folder` names a path: relative where the two are close enough to be moved together."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    for steps_up, ancestor in enumerate([folder, *folder.parents[:-1]][:3]):
        if path.is_relative_to(ancestor):
            return "../" * steps_up + path.relative_to(ancestor).as_posix()
    return path.as_posix()


def existing_path(value: object, info: ValidationInfo) -> Path:
    path = resolve_path(value, (info.context or {}).get("folder", Path()))
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise ValueError(f"{path} does not exist")
    return path


def _file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    return path


def _written(path: Path, info: SerializationInfo) -> str:
    return relative_path(path, info.context["folder"]) if info.context else str(path)


def clean_name(text: str) -> str:
    """A user's name for a point or structure, without the spaces around it."""
    name = " ".join(unicodedata.normalize("NFC", text).split())
    if not 0 < len(name) <= limits.NAME_LENGTH or not name.isprintable():
        raise ValueError(f"a name needs 1 to {limits.NAME_LENGTH} printable characters, not {text[:120]!r}")
    return name


def _settings_resolved(settings: Any, info: ValidationInfo) -> Any:
    paths = {key: existing_path(str(value), info) for key, value in settings if isinstance(value, Path)}
    return settings.model_copy(update=paths)


def _settings_written(settings: Any, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    return dump(settings) | {key: _written(value, info) for key, value in settings if isinstance(value, Path)}


InputPath = Annotated[Path, BeforeValidator(existing_path), PlainSerializer(_written, when_used="json")]
"""A file or folder that exists, made absolute."""
InputFile = Annotated[InputPath, AfterValidator(_file)]
Name = Annotated[str, AfterValidator(clean_name)]
WithPaths = Annotated[Model, AfterValidator(_settings_resolved), WrapSerializer(_settings_written, when_used="json")]
"""Settings from a layer that knows nothing of case files. Their `Path` fields become like `InputPath`."""


def validated(model: type[Model], data: object, source: Path) -> Model:
    """Check the content of the file `source` against a model. The error lists each fault on a line."""
    try:
        return model.model_validate(data, context={"folder": source.parent})
    except ValidationError as error:
        lines = dict.fromkeys(f"{source}: {_describe(fault, model)}" for fault in error.errors()[:30])
        raise InputError("\n".join(lines)) from None


def _describe(fault: Any, model: type[BaseModel]) -> str:
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part[:60]}" for part in fault["loc"]).lstrip(".")
    if fault["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(fault["loc"][-1]).lower(), _keys(model, fault["loc"][:-1]), 1)
        return f"unknown key {key}" + (f"; did you mean {close[0]}?" if close else "")
    if fault["type"] == "missing":
        return f"{key} is missing"
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
    else:
        expected = _IN_TOML_TERMS.get(fault["type"], fault["msg"])
        cause = f"{expected}, not {reprlib.repr(fault['input'])}"
    return f"{key}: {cause}" if key else cause


def _keys(annotation: Any, location: tuple[str | int, ...]) -> list[str]:
    """The keys allowed in the table at a location."""
    fields = getattr(annotation, "model_fields", None)
    if fields is None:
        return [key for inner in typing.get_args(annotation) for key in _keys(inner, location)]
    names = [part for part in location if isinstance(part, str)]
    if not names:
        return list(fields)
    return _keys(fields[names[0]].annotation, tuple(names[1:])) if names[0] in fields else []
