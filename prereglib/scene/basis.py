"""What a result was computed from, so that one is never shown on other inputs and tracking redoes only what changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from prereglib.registration.annotation import Annotation
from prereglib.scene import anatomy, annotations, camera, placement, settings, source, state
from prereglib.workflow.worker.inputs import SceneInputs


@dataclass(frozen=True)
class Basis:
    """Digests of a result's inputs."""

    subject: str
    """The organ model, the calibration and the pictures."""
    settings: str = ""
    marks: dict[str, str] = field(default_factory=dict)
    """By frame."""
    placements: dict[str, str] = field(default_factory=dict)
    """By `frame/organ`."""
    serial: int = 0
    """Larger for the newer result."""

    def has_present_marks(self, frame: int) -> bool:
        return self.marks.get(str(frame)) == _marks_digest(frame, annotations.read(frame))


def subject() -> str:
    footage = source.footage()
    return state.digest(anatomy.model_file.digest, camera.rig.digest, footage and footage.identity)


def of(inputs: SceneInputs) -> Basis:
    job = inputs.job
    methods = (
        job.registration.model_dump(mode="json", exclude_defaults=True),
        job.tracking.model_dump(mode="json", exclude_defaults=True, exclude={"smooth"}),
    )
    ct_side = anatomy.marked_points(), settings.get().follows
    camera_side = inputs.regions, inputs.footage.fps, camera.poses.digest
    frames = {annotation.frame for annotation in job.annotations} | set(job.starts)
    return Basis(
        subject(),
        state.digest(methods, ct_side, camera_side, camera.network.digest),
        {str(frame): _marks_digest(frame, job.annotations_of(frame)) for frame in frames},
        placement.digests(),
    )


def _marks_digest(frame: int, marked: Sequence[Annotation]) -> str:
    drawn = [
        (a.eye, a.organ, a.clicks_px, a.mask, [vars(line) for line in a.lines], [vars(patch) for patch in a.patches])
        for a in marked
    ]
    placed = {key: digest for key, digest in placement.digests().items() if key.startswith(f"{frame}/")}
    return state.digest(drawn, placed)
