"""A small study to review: two films of one child, a still image with a map, and a broken file."""

import numpy as np

from lobemr.images.image_files import write_volume
from lobemr.phantom import chest, write_exam
from lobemr.phantom.stack import perfusion_map
from lobemr.study.batch import run_batch
from lobemr.tables.csv_reading import read_csv
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.segment_writing import write_labels

FIRST, LATER, STILL, BROKEN = "A1", "A2", "B1", "C1"
LIST = """case,subject,date,path,xenon
A1,A,2024-02-12,0,
A2,A,2024-08-19,1,
B1,B,2024-02-13,still.nii.gz,xenon.nii.gz
C1,C,2024-02-14,broken.nii.gz,
"""


def write_study(root):
    for seed in (0, 1):
        write_exam(root / str(seed), slices=6, frames=48, pixels=64, seed=seed, size=1 - seed / 30)
    body = chest(slices=7, pixels=64)
    write_volume(body.image, root / "still.nii.gz")
    write_volume(perfusion_map(body.lobes), root / "xenon.nii.gz")
    (root / "broken.nii.gz").write_text("No image")
    (root / "list.csv").write_text(LIST)
    run_batch(root / "list.csv", root / "out", workers=1)
    return root / "out"


def lower_fissure(node, rows=2):
    """Give the top of the middle lobe to the upper one, and return the new voxels."""
    labels = labels_of(node)
    moved = (labels.voxels == 4) & (np.roll(labels.voxels, rows, axis=1) == 3)
    assert moved.any()
    write_labels(node, labels.with_voxels(np.where(moved, 3, labels.voxels)))
    return labels_of(node).voxels


def row_of(study, case, table="lobes", lobe="RM"):
    rows = read_csv(study / f"{table}.csv", ["case", "lobe"])
    return next(row for row in rows if row["case"] == case and row["lobe"] in (lobe, ""))
