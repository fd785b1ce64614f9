import pytest

from lobemr import phantom
from lobemr.images.image_files import write_volume
from lobemr.phantom.stack import chest_ct
from lobemr.synthesis.ct.adding import add_volumes


@pytest.fixture(scope="package")
def chests():
    """Three people's MR with true lobes."""
    return [
        phantom.chest(slices=4, pixels=48, size=size, breath=breath, seed=seed)
        for seed, (size, breath) in enumerate([(1, 0), (0.9, 0.6), (0.95, -0.6)])
    ]


@pytest.fixture(scope="package")
def labelled_mr(tmp_path_factory, chests):
    folder = tmp_path_factory.mktemp("labelled")
    for name, chest in zip(("Ann Smith", "b", "c"), chests, strict=True):
        write_volume(chest.image, folder / name / "image.nii.gz")
        write_volume(chest.lobes, folder / name / "lobes.nii.gz")
    return folder


@pytest.fixture(scope="package")
def training_set(tmp_path_factory):
    """One CT to train on, and one to validate."""
    folder = tmp_path_factory.mktemp("set")
    for seed, size in enumerate((1, 0.9)):
        ct = chest_ct(voxel_mm=8, size=size, seed=seed)
        add_volumes(folder, ct.image, ct.lobes, "given")
    return folder
