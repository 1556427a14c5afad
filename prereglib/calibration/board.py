"""The printed pattern that a scope is calibrated on."""

from dataclasses import dataclass

import cv2
import numpy as np

from prereglib.errors import InputError

DICTIONARIES = (
    *(f"DICT_{bits}X{bits}_{count}" for bits in (4, 5, 6, 7) for count in (50, 100, 250, 1000)),
    "DICT_ARUCO_ORIGINAL",
    "DICT_APRILTAG_36H11",
)
MAX_SIDE = 60


@dataclass(frozen=True)
class Board:
    """A checkerboard, counted in inner corners, or with `marker_mm` a ChArUco board, counted in squares."""

    columns: int
    rows: int
    square_mm: float
    marker_mm: float | None = None
    dictionary: str = "DICT_4X4_250"

    def __post_init__(self) -> None:
        if not all(3 <= count <= MAX_SIDE for count in (*self.grid, self.columns, self.rows)):
            raise InputError(
                f"The board is given as {self.columns}×{self.rows}. It needs 3 to {MAX_SIDE} inner corners each way."
            )
        if not 0.2 <= self.square_mm <= 200:
            raise InputError(f"The board's squares are given as {self.square_mm:g} mm. Give 0.2 to 200, in mm.")
        if self.marker_mm is None:
            return
        if not 0.3 * self.square_mm <= self.marker_mm < self.square_mm:
            raise InputError(
                f"Markers of {self.marker_mm:g} mm do not suit squares of {self.square_mm:g} mm. "
                "They must be smaller than the squares, and at least 0.3 of their size."
            )
        if self.dictionary.upper() not in DICTIONARIES:
            raise InputError(f"There is no dictionary {self.dictionary!r}. Choose from {', '.join(DICTIONARIES)}.")
        if len(marker_dictionary(self.dictionary).bytesList) < self.columns * self.rows // 2:
            raise InputError(f"{self.dictionary} has too few markers for {self.columns}×{self.rows} squares.")

    @property
    def grid(self) -> tuple[int, int]:
        """The inner corners across and down."""
        return (self.columns, self.rows) if self.marker_mm is None else (self.columns - 1, self.rows - 1)

    @property
    def corners_mm(self) -> np.ndarray:
        """(N, 3) float32: the inner corners, row by row, from the pattern's top left. A corner's id is its index."""
        down, across = np.indices(self.grid[::-1]).reshape(2, -1) + 1
        return (self.square_mm * np.column_stack([across, down, 0 * down])).astype(np.float32)

    def charuco(self, legacy: bool = False) -> cv2.aruco.CharucoBoard:
        """`legacy` is OpenCV's layout before 4.6, which differs where the rows are even in number."""
        assert self.marker_mm is not None
        size = self.columns, self.rows
        board = cv2.aruco.CharucoBoard(size, self.square_mm, self.marker_mm, marker_dictionary(self.dictionary))
        board.setLegacyPattern(legacy)
        return board


def marker_dictionary(name: str) -> cv2.aruco.Dictionary:
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name.upper()))
