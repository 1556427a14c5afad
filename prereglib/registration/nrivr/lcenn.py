"""LCENN: a B-spline network, an LSTM and a fully connected head, from a contour to the camera's pose."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from prereglib.errors import InputError
from prereglib.registration.nrivr.frames import OUTPUTS, Frames

_KNOTS = 14
_REACH = 1.6
"""The lattice's half-width, in organ sizes."""
_FEATURES = 512
_STEPS = 4
_HIDDEN = 96


def spline_activations(rays: Tensor, joined: Tensor, frames: Frames) -> Tensor:
    """How strongly contours (B, N, 3) excite each basis function of the B-spline network. Differentiable in `rays`.

    The functions are quadratic B-splines on a lattice over the virtual picture, three at each knot: one for a
    segment's length and two for its direction. Summing over the segments makes the result independent of where the
    contour starts, which way it runs and how it is sampled. A gap only removes its own share.
    """
    turns, distances = (torch.as_tensor(each).to(rays) for each in (frames.turns, frames.distances))
    turned = turns @ rays.transpose(1, 2)
    # The stereographic projection keeps the far ends of an organ that is seen from close by within the lattice.
    points = turned[:, :2] / (1 + turned[:, 2:]) * (distances * (_KNOTS - 1) / _REACH)[:, None, None]
    chords = points.roll(-1, 2) - points
    dx, dy = chords.unbind(1)
    squares = dx * dx + dy * dy + 1e-9
    channels = torch.stack([squares, dx * dx - dy * dy, 2 * dx * dy], 1) * (joined * squares.rsqrt())[:, None]
    knots = torch.arange(_KNOTS).to(rays) - (_KNOTS - 1) / 2
    apart = ((points + chords / 2)[:, :, None] - knots[:, None]).abs()
    across, down = ((1.5 - apart).relu().square() - 3 * (0.5 - apart).relu().square()).unbind(1)
    lattice = (channels[:, :, None] * down[:, None]).flatten(1, 2) @ across.transpose(1, 2)
    context = torch.stack([4 * (distances.log() - 1), torch.as_tensor(frames.guided).to(rays)], 1)
    return torch.cat([lattice.flatten(1) / 2, 2 * context], 1)


class Lcenn(nn.Module):
    """From `spline_activations` to the outputs that `Frames.decode` reads."""

    def __init__(self) -> None:
        super().__init__()
        self.spline_weights = nn.Linear(3 * _KNOTS**2 + 2, _FEATURES)
        self.lstm = nn.LSTM(_FEATURES // _STEPS, _HIDDEN, batch_first=True)
        self.head = nn.Sequential(nn.Linear(_STEPS * _HIDDEN, 128), nn.SiLU(), nn.Linear(128, OUTPUTS))

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        network = cls()
        try:
            network.load_state_dict({name: torch.tensor(arrays[name]) for name in network.state_dict()})
        except (KeyError, RuntimeError) as error:
            raise InputError("The network's weights are not those of an LCENN. Train it again.") from error
        return network

    def forward(self, activations: Tensor) -> Tensor:
        features = nn.functional.silu(self.spline_weights(activations))
        return self.head(self.lstm(features.unflatten(1, (_STEPS, -1)))[0].flatten(1)) / 4
