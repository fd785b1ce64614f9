"""How often an exam accepts its own lobes, and another person's on the very same grid."""

import itertools
import os
from pathlib import Path

from lobemr.errors import InputError
from lobemr.images.image_files import read_volume
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.results.stored_results import check_lies_on

DATA = Path(os.environ.get("LOBEMR_DATA", Path(__file__).parents[2] / "shared" / "data"))


def is_accepted(labels: Volume, image: Volume) -> bool:
    try:
        check_lies_on(image.with_voxels(labels.voxels), image)
    except InputError:
        return False
    return True


def read_cases(pattern: str) -> list[list[Volume]]:
    return [
        [reorient(read_volume(path.with_name(name))) for name in (path.name, "image.nii.gz")]
        for path in sorted(DATA.glob(pattern))
    ]


def main() -> None:
    for pattern in ("chests/*/lobes.nii.gz", "patients/*/lobes.nii.gz", "mr/uva*d-*/lung.nii.gz"):
        own = [is_accepted(*case) for case in read_cases(pattern)]
        print(f"{pattern}: {sum(own)} of {len(own)} accepted on their own image")
    pairs = itertools.permutations(read_cases("chests/*/lobes.nii.gz"), 2)
    others = [is_accepted(labels, image) for (labels, _), (_, image) in pairs]
    print(f"chests: {sum(others)} of {len(others)} accepted on another person's image")


if __name__ == "__main__":
    main()
