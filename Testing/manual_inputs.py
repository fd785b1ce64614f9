"""Synthetic files under the names that the manual's examples use."""

import json
import shutil

import numpy as np

from ct_files import small_ct
from fissure_drawing import true_strokes
from lobemr.analysis.steps import analyse
from lobemr.fissures.kinds import FISSURES
from lobemr.images.image_files import write_volume
from lobemr.phantom import chest, write_exam
from lobemr.phantom.stack import perfusion_map


def write_inputs(folder):
    write_exam(folder / "exam", slices=6, frames=48, pixels=64)
    shutil.copytree(folder / "exam", folder / "inbox" / "visit")
    body = chest(slices=6, pixels=64)
    analyse(body.image).segmentation.save(folder / "lobes.nii.gz")
    volumes = {
        "stack": body.image,
        "proton": body.image,
        "lung": body.lobes.with_voxels((body.lobes.voxels > 0).view(np.uint8)),
        "xenon": perfusion_map(body.lobes),
        "t1": perfusion_map(body.lobes),
        "inspiration": chest(slices=14, pixels=64, breath=1).image,
        "expiration": chest(slices=14, pixels=64, breath=-1).image,
    }
    for name, volume in volumes.items():
        write_volume(volume, folder / f"{name}.nii.gz")
    write_volume(small_ct().image, folder / "ct.nii.gz")
    for name, fissure in zip(("lo", "ro", "h"), FISSURES.values(), strict=True):
        curves = [
            {
                "type": "Curve",
                "coordinateSystem": "RAS",
                "controlPoints": [{"position": at} for at in stroke.points.tolist()],
            }
            for stroke in true_strokes(body.lobes)
            if stroke.fissure == fissure
        ]
        (folder / f"{name}.mrk.json").write_text(json.dumps({"markups": curves}))
    (folder / "list.csv").write_text("subject,path\n007,stack.nii.gz\n")
    for name, lobes in {"manual": body.lobes, "ours": body.lobes, "atlas": body.lobes}.items():
        write_volume(lobes, folder / name / "007.nii.gz")
    return folder
