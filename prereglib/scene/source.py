"""Which pictures the scene uses: a video's files, stills, sequences or live volumes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from prereglib.errors import InputError
from prereglib.geometry.camera import Rig
from prereglib.scene import camera, state
from prereglib.scene.state import Node
from prereglib.workflow.worker.footage import Footage

EYES = ("left", "right")
OWN_PICTURE = "PreReg.Picture"
"""The attribute of a picture that we put in the scene, and remove when it is no longer used."""


def footage() -> Footage | None:
    """The pictures in use, unless there are none or one of their nodes has been deleted."""
    stored = state.value("source")
    if not stored:
        return None
    found = Footage(**stored)
    wanted = found.count if found.kind == "stills" else 1
    if found.kind == "video" or found.blank or all(len(state.nodes(f"{e}Input")) == wanted for e in found.eyes):
        return found
    return None


def required() -> Footage:
    if (found := footage()) is None:
        raise InputError("Open a video or a picture.")
    return found


def rig() -> Rig | None:
    """The calibration of the eyes in use, if there is one and it is for pictures of this size."""
    found, stored = footage(), camera.rig.get()
    if found is None or stored is None or (stored["left"].width, stored["left"].height) != found.size:
        return None
    return {eye: stored[eye] for eye in eyes()}


def required_rig() -> Rig:
    found, stored = required(), camera.required_rig()
    if (fitting := rig()) is None:
        raise InputError(
            f"The calibration is for {stored['left'].width}×{stored['left'].height} pictures, and these are "
            f"{found.width}×{found.height}. Set the stereo layout if each frame holds both eyes, or fit the "
            "calibration if the pictures were scaled or cut."
        )
    return fitting


def eyes() -> list[str]:
    """A calibration of one eye leaves the other out."""
    found, stored = footage(), camera.rig.get()
    return [eye for eye in (found.eyes if found else ()) if stored is None or eye in stored]


def input_nodes() -> list[Node]:
    return [node for eye in EYES for role in ("Input", "Live") for node in state.nodes(eye + role)]


def key() -> str:
    """Changes with whatever changes the frames."""
    return state.digest(state.value("source"), eyes(), [node.GetID() for node in input_nodes()])


def use(found: Footage, inputs: Mapping[str, Sequence[Node]] | None = None) -> None:
    """`inputs` are each eye's nodes, for frames that are in the scene."""
    old, inputs = footage(), inputs or {}
    if old and old.size == found.size and {*old.identity, *old.checksums} & {*found.identity, *found.checksums}:
        found = replace(found, excluded=found.excluded or old.excluded)  # They may hide a patient's name.
    remove_own_pictures(kept=[node for nodes in inputs.values() for node in nodes])
    for eye in EYES:
        state.set_nodes(f"{eye}Input", inputs.get(eye, ()))
        state.set_nodes(f"{eye}Live", ())
    state.set_value("source", asdict(found))
    if old is None or list(old.identity) != list(found.identity):
        state.set_value("frame", 0)


def use_blank(count: int, calibration: Rig) -> None:
    """Stills whose pictures are not known."""
    left = calibration["left"]
    use(Footage("stills", ["blank"] * count, count, left.width, left.height, list(calibration), blank=True))


def remove_own_pictures(kept: Sequence[Node] = ()) -> None:
    state.remove(*(node for node in input_nodes() if node.GetAttribute(OWN_PICTURE) and node not in kept))
