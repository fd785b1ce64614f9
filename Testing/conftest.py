import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The real CT, MR and DICOM, which are not part of the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("LOBEMR_DATA", default))
    if not folder.is_dir():
        pytest.skip("needs the test data in ../shared/data or LOBEMR_DATA")
    return folder
