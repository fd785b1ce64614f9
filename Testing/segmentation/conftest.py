import numpy as np
import pytest

from lobemr import phantom
from lobemr.anatomy.structures import LUNG_LABEL_OF_LOBE
from lobemr.segmentation.models import load_models


@pytest.fixture(scope="package")
def models():
    return load_models()


@pytest.fixture(scope="package")
def chest():
    return phantom.chest()


@pytest.fixture(scope="package")
def lungs(chest):
    return chest.lobes.with_voxels(np.array(LUNG_LABEL_OF_LOBE, np.uint8)[chest.lobes.voxels])
