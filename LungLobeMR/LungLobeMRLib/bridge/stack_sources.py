"""Which DICOM images a stack was made of."""

from collections.abc import Sequence

from lobemr.exams.stacking import slice_order
from LungLobeMRLib.bridge.dicom_database import position_of
from LungLobeMRLib.bridge.node_frames import NodeFrames


def used_instances(parts: Sequence[NodeFrames], frames: Sequence[int] | None) -> list[str]:
    """The UIDs behind a stack of `parts` with these `frames`; none unless all are known."""
    if len(parts) > 1:
        order = slice_order([part.world_grid for part in parts])
        frames = frames or [0] * len(parts)
        found = [parts[n].instances[frame] for n, frame in zip(order, frames, strict=True)]
    elif frames is None or len(set(frames)) == 1:
        found = [parts[0].instances[frames[0] if frames else 0]]
    else:
        found = [_nearest(parts[0], frame, number) for number, frame in enumerate(frames)]
    return list(dict.fromkeys(uid for uids in found for uid in uids)) if all(found) else []


def _nearest(part: NodeFrames, frame: int, number: int) -> list[str]:
    """The image of one slice. Within a frame, Slicer's importer lists them in no set order."""
    distances = {
        uid: abs(part.grid.to_indices(position)[0] - number)
        for uid in part.instances[frame]
        if (position := position_of(uid)) is not None
    }
    return sorted(distances, key=distances.__getitem__)[:1]
