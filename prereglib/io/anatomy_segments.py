"""Picking structures out of a segmentation, by label value or by name."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from prereglib.catalog.fill import unite
from prereglib.catalog.volume import Volume
from prereglib.errors import InputError
from prereglib.io.anatomy_integrity import open_nifti
from prereglib.io.anatomy_volumes import SUFFIXES, is_nifti, open_volume, read_labels, volume_suffix

NIFTI_HEADER_BYTES = 2**18
MOST_VALUES_IN_AN_ORGAN = 16
"""Enough for a liver's segments with its tumours and vessels."""
LABEL_TABLE = re.compile(rb'<Label Key="(\d{1,9})"[^<>]*><!\[CDATA\[([^\]]*)\]\]>')
"""The table that TotalSegmentator puts in a NIfTI extension."""

Segment = int | str


def read_segments(path: str | Path, labels: Mapping[str, Segment | Sequence[Segment]]) -> dict[str, Volume]:
    """Each structure's mask, cropped, from a label map or a folder of masks. It may join several segments."""
    path = Path(path)
    if not (path.is_dir() or volume_suffix(path)):
        raise InputError(
            f"{path}: a segmentation is a folder of masks or one of {', '.join(SUFFIXES)}. Give surfaces under meshes."
        )
    source = _MaskFolder(path) if path.is_dir() else _LabelMap(path, alone=len(labels) == 1)
    shapes = {}
    for name, wanted in labels.items():
        segments = [wanted] if isinstance(wanted, int | str) else wanted
        masks = [mask.cropped() for segment in segments for mask in source.masks(segment) if mask.values.any()]
        if not masks:
            raise InputError(f"{path}: '{name}' ({wanted!r}) is empty. {source.contents()}")
        shapes[name] = unite(masks)
    return shapes


def read_mask_volume(path: Path, is_organ: bool = False) -> Volume:
    """Everything that is not background in a file, cropped."""
    layers = read_labels(path)
    if is_organ and (count := len(_values(layers))) > MOST_VALUES_IN_AN_ORGAN:
        raise InputError(
            f"{path}: it holds {count} different values, so it is not one organ's mask. If it is a label map, give "
            "it as segmentation and choose from it with labels; if it holds probabilities, threshold it."
        )
    mask = layers[0].holding(np.any([layer.values > 0 for layer in layers], axis=0))
    return mask.cropped() if mask.values.any() else mask.holding(np.zeros((1, 1, 1), bool))


def _values(layers: Sequence[Volume]) -> list[int]:
    return sorted({int(value) for layer in layers for value in np.unique(layer.values[layer.values > 0])})


def _plain(name: str) -> str:
    """A name without its letter case, separators or word order: "Left kidney" is "kidney_left".

    Accents are composed, since macOS may spell a file's name with separate ones.
    """
    return " ".join(sorted(re.split(r"[\s_-]+", unicodedata.normalize("NFC", name).strip().casefold())))


def _find(path: Path, wanted: str, names: Sequence[str], contents: str) -> list[int]:
    """The positions of the segments meant. A paired organ named without a side means both sides."""
    for forms in ([wanted], [f"{wanted} left", f"{wanted} right"]):
        if found := [index for index, name in enumerate(names) if _plain(name) in map(_plain, forms)]:
            if len(found) > len(forms):
                raise InputError(f"{path}: {len(found)} segments are named {wanted!r}. Rename all but one.")
            return found
    raise InputError(f"{path}: no segment is named {wanted!r}. {contents}")


class _LabelMap:
    def __init__(self, path: Path, alone: bool) -> None:
        self.path, self.alone = path, alone
        self.layers = [layer.cropped() if layer.values.any() else layer for layer in read_labels(path)]
        self.named = _named_segments(path, len(self.layers))

    def contents(self) -> str:
        if self.named:
            return f"Its segments are: {', '.join(name for name, _, _ in self.named)}."
        values = ", ".join(map(str, _values(self.layers)[:40]))
        return f"Its label values are: {values or 'none'}; give them under labels."

    def masks(self, segment: Segment) -> list[Volume]:
        if (
            isinstance(segment, str)
            and segment.strip().isdecimal()
            and all(segment != name for name, _, _ in self.named)
        ):
            segment = int(segment)
        if isinstance(segment, int):
            places = [(index, segment) for index, layer in enumerate(self.layers) if (layer.values == segment).any()]
            if len(places) > 1:
                raise InputError(f"{self.path}: several layers use the value {segment}, so name the segment instead.")
        elif self.alone and not self.named and len(self.layers) == 1 and len(values := _values(self.layers)) == 1:
            places = [(0, values[0])]  # A plain mask, which can only be the one thing that was asked for.
        else:
            found = _find(self.path, segment, [name for name, _, _ in self.named], self.contents())
            places = [self.named[index][1:] for index in found]
        return [self.layers[index].holding(self.layers[index].values == value) for index, value in places]


class _MaskFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = [file for file in sorted(path.iterdir()) if volume_suffix(file) and not file.name.startswith(".")]
        self.names = [file.name[: -len(volume_suffix(file) or "")] for file in self.files]

    def contents(self) -> str:
        return f"Its masks are: {', '.join(self.names) or 'none'}."

    def masks(self, segment: Segment) -> list[Volume]:
        found = _find(self.path, str(segment), self.names, self.contents())
        return [read_mask_volume(self.files[index]) for index in found]


def _named_segments(path: Path, layers: int) -> list[tuple[str, int, int]]:
    """The name, layer and value of each segment that the file's header lists."""
    if is_nifti(path):
        with open_nifti(path) as file:
            table = LABEL_TABLE.findall(file.read(NIFTI_HEADER_BYTES))
        return [(name.decode(errors="replace"), 0, int(value)) for value, name in table if int(value)]
    reader = open_volume(path)
    header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.isascii()}
    segments = []
    for number in sorted(int(key[7:-5]) for key in header if re.fullmatch(r"Segment\d{1,6}_Name", key)):
        # Before Slicer 4.11 each segment had a layer of its own, and neither key.
        layer, value = header.get(f"Segment{number}_Layer", str(number)), header.get(f"Segment{number}_LabelValue", "1")
        if not (layer.isdecimal() and value.isdecimal() and int(layer) < layers):
            raise InputError(f"{path}: segment {number} names a layer or value that the file lacks. Save it again.")
        segments.append((header[f"Segment{number}_Name"], int(layer), int(value)))
    return segments
