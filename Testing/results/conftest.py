import pytest

from lobemr.phantom import chest
from lobemr.results.result import Result


@pytest.fixture(scope="session")
def phantom():
    return chest(slices=8, pixels=64)


@pytest.fixture
def result(phantom):
    return Result(phantom.lobes, image=phantom.image, model_hashes={"lobes": "ab" * 32})
