"""The case file's `[anatomy]`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from prereglib.catalog.settings import CatalogSettings, Side
from prereglib.io.schema import InputFile, InputPath, Name, Section, clean_name

MOST_ORGANS, MOST_STRUCTURES = 8, 100


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _upper(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _segments(value: object) -> object:
    """One message for a faulty label, where the union's own check would give one for each of its forms."""
    segments = value if isinstance(value, list | tuple) and value else [value]
    if not all((type(one) is int and one >= 1) or (isinstance(one, str) and one.strip()) for one in segments):
        raise ValueError("give a label value from 1 up, a segment's name in quotes, or a list of them")
    return value


def _organs(value: object) -> object:
    names = value if isinstance(value, list | tuple) else [value]
    if not 0 < len(names) <= MOST_ORGANS or not all(isinstance(name, str) and clean_name(name) for name in names):
        raise ValueError(f"give a name in quotes, or a list of up to {MOST_ORGANS} names")
    return value


Segments = Annotated[int | str | list[int | str], BeforeValidator(_segments)]


class ImportedCatalog(Section):
    """Shapes from the user's own simulator."""

    shapes: Annotated[list[InputPath], BeforeValidator(_listed), Field(min_length=1)]
    """Files, or folders of them: meshes if there is a `rest` mesh, and otherwise displacement fields."""
    rest: InputFile | None = None
    """The undeformed mesh, whose vertices every shape has in the same order."""


class AnatomySection(Section):
    organ: Annotated[Name | list[Name], BeforeValidator(_organs)]
    segmentation: InputPath | None = None
    labels: dict[Name, Segments] = Field(default={}, max_length=MOST_STRUCTURES)
    masks: dict[Name, InputFile] = Field(default={}, max_length=MOST_STRUCTURES)
    meshes: dict[Name, InputFile] = Field(default={}, max_length=MOST_STRUCTURES)
    coordinates: Annotated[Literal["LPS", "RAS"], BeforeValidator(_upper)] = "LPS"
    side: Annotated[Side, BeforeValidator(_lower)] | None = None
    follows: dict[Name, Name] = Field(default={})
    landmarks: InputFile | None = None
    targets: InputFile | None = None
    curves: dict[Name, Annotated[list[InputFile], BeforeValidator(_listed)]] = Field(default={})
    contours: InputFile | None = None
    """The P2ILF challenge's curves, as numbers of the vertices of the organ's OBJ file."""
    held: InputFile | None = None
    ct: InputPath | None = None
    model: InputFile | None = None
    catalog: CatalogSettings = CatalogSettings()
    imported: dict[Name, ImportedCatalog] = Field(default={})

    @property
    def organs(self) -> list[str]:
        """The organs, spelt as their labels, masks or meshes are."""
        spelling = {name.casefold(): name for name in (*self.labels, *self.masks, *self.meshes)}
        return [
            spelling.get(name.casefold(), name)
            for name in ([self.organ] if isinstance(self.organ, str) else self.organ)
        ]

    @property
    def segments(self) -> dict[str, int | str | list[int | str]]:
        """What to take from `segmentation`. An organ that has no other source is sought there by its own name."""
        unlisted = [name for name in self.organs if name not in self.masks and name not in self.meshes]
        return {**{name: name for name in unlisted}, **self.labels} if self.segmentation else {}

    @property
    def structure_names(self) -> list[str]:
        """The organs, then the other structures that the case lists. A model file may hold more."""
        return list(dict.fromkeys([*self.organs, *self.labels, *self.masks, *self.meshes]))

    @property
    def has_shapes(self) -> bool:
        return bool(self.segmentation or self.masks or self.meshes)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.has_shapes or self.model):
            raise ValueError("give a segmentation, masks, meshes or a model")
        if self.labels and not self.segmentation:
            raise ValueError("labels need a segmentation to take them from")
        sources = [*self.segments, *self.masks, *self.meshes]
        for names in (sources, self.organs):
            folded = [name.casefold() for name in names]
            if twice := [name for name in names if folded.count(name.casefold()) > 1]:
                raise ValueError(f"'{twice[0]}' is given twice; give each structure its own name")
        if self.has_shapes and (missing := [name for name in self.organs if name not in sources]):
            raise ValueError(f"the organ '{missing[0]}' is not among the structures, which are: {', '.join(sources)}")
        if self.contours and self.organs[0] not in self.meshes:
            raise ValueError(f"contours number the vertices of a mesh, so give '{self.organs[0]}' under meshes")
        if strangers := [name for name in (*self.follows.values(), *self.imported) if name not in self.organs]:
            raise ValueError(f"'{strangers[0]}' is not one of the organs, which are: {', '.join(self.organs)}")
        return self
