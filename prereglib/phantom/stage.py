"""Each scene's cast and where it stands."""

from dataclasses import dataclass

import numpy as np

from prereglib.geometry.camera import Camera, Rig
from prereglib.geometry.pose import look_at, make_pose, transform
from prereglib.phantom import anatomy
from prereglib.phantom.anatomy import Organ
from prereglib.phantom.bodies import Body, cavity, grasper, organ_body, renal_vessels
from prereglib.phantom.motion import OrganMotion, ScopeMotion
from prereglib.phantom.settings import PhantomSettings

_DEFORMATION_MM = {"kidney": 2.0, "liver": 4.0}


@dataclass(frozen=True, eq=False)
class Stage:
    organs: dict[str, Organ]
    motions: dict[str, OrganMotion]
    scope: ScopeMotion
    bodies: list[Body]
    distance_mm: float
    """From the scope at rest to the middle of the action."""


def make_rig(settings: PhantomSettings, rng: np.random.Generator) -> Rig:
    """A scope with barrel distortion, principal points off centre, and eyes 5 mm apart and not quite parallel."""
    size = np.array([settings.width, settings.height])
    focal_px = 0.655 * np.hypot(*size) * rng.uniform(0.97, 1.03)

    def eye(left_to_eye: np.ndarray) -> Camera:
        matrix = np.diag([*focal_px * rng.uniform(0.997, 1.003, 2), 1])
        matrix[:2, 2] = size * (0.5 + rng.uniform(0.008, 0.025, 2) * rng.choice([-1, 1], 2))
        distortion = rng.normal([-0.16, 0.05, 0, 0, 0], [0.01, 0.005, 4e-4, 4e-4, 0])
        return Camera(settings.width, settings.height, matrix, distortion, left_to_eye)

    rig = {"left": eye(np.eye(4)), "right": eye(make_pose(rng.normal(0, 0.003, 3), rng.normal([-5, 0, 0], 0.05)))}
    return rig if settings.stereo else {"left": rig["left"]}


def make_stage(settings: PhantomSettings, rng: np.random.Generator) -> Stage:
    soiled = settings.scene == "occluded"
    if settings.scene == "liver":
        distance_mm, bed_mm, cast = 215.0, 265.0, [(anatomy.liver(rng), [-16, -2, 215])]
    elif settings.scene == "two-organs":
        distance_mm, bed_mm = 160.0, 232.0
        cast = [(anatomy.kidney(rng), [4, 37, 184]), (anatomy.liver(rng), [-20, -32, 178])]
    else:
        distance_mm, bed_mm, cast = 125.0, 140.0, [(anatomy.kidney(rng), [0, -5, 125])]

    motions: dict[str, OrganMotion] = {}
    bodies = []
    for organ, position_mm in cast:
        rms_mm = _DEFORMATION_MM[organ.name] if settings.deformation_mm is None else settings.deformation_mm
        prodded = not settings.stills and not motions
        motions[organ.name] = OrganMotion(organ, _place(organ, position_mm, len(cast) > 1, rng), rms_mm, prodded, rng)
        bodies.append(organ_body(organ, motions[organ.name], soiled, rng))
    bodies.append(cavity(bodies, bed_mm, settings.scene == "away", soiled, rng))
    first = cast[0][0]
    if first.name == "kidney":
        bodies += renal_vessels(first, motions[first.name], rng)
    bodies.append(_prodding_tool(motions[first.name], distance_mm))
    if soiled:
        bodies.append(grasper(_sweep_mm, np.array([-105.0, 55.0, 25.0])))
    organs = {organ.name: organ for organ, _ in cast}
    return Stage(organs, motions, ScopeMotion(settings, distance_mm, rng), bodies, distance_mm)


def _place(organ: Organ, position_mm: list[int], paired: bool, rng: np.random.Generator) -> np.ndarray:
    """`ct_to_stage`: a liver from the front with the head up, a kidney lying on its side with the hilum down."""
    above = 0.45 if paired else -0.1  # Seen from above, a liver's edge overhangs the kidney without touching it.
    towards, up = ([0, -1, above], [0, 0, 1]) if organ.name == "liver" else ([-0.05, -1, 0], [-1, 0, 0.25])
    pose = look_at(organ.solid.centre_mm + rng.normal(towards, 0.06), organ.solid.centre_mm, rng.normal(up, 0.05))
    pose[:3, 3] += position_mm - transform(pose, organ.solid.centre_mm)
    return pose


def _prodding_tool(motion: OrganMotion, distance_mm: float) -> Body:
    contact = motion.embed(motion.contact_mm[None])
    port_mm = distance_mm * np.array([0.9, 0.55, 0.3])

    def tip_mm(time_s: float) -> np.ndarray:
        resting_mm = contact.at(motion.weights(time_s))[0] + 1.2 * motion.contact_normal
        touch_mm = transform(motion.ct_to_stage(time_s), resting_mm)
        return touch_mm + (port_mm - touch_mm) * motion.tool_gap_mm(time_s) / np.linalg.norm(port_mm - touch_mm)

    return grasper(tip_mm, port_mm)


def _sweep_mm(time_s: float) -> np.ndarray:
    """The tip of a second tool, which crosses in front of the organ and withdraws."""
    reach = np.sin(np.pi * time_s / 3.2) ** 2
    return np.array([-40 + 62 * reach, 18 - 36 * reach + 7 * np.sin(2.6 * time_s), 74])
