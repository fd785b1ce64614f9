import pytest

from lobemr.analysis.request import Request
from lobemr.analysis.steps import analyse
from lobemr.phantom import write_exam
from lobemr.results.result import Result


@pytest.fixture(scope="session")
def analysis(tmp_path_factory):
    """A generated DICOM exam with its true lobes."""
    folder = tmp_path_factory.mktemp("exam")
    lobes = write_exam(folder, slices=5, frames=80, pixels=48).truth.lobes
    return analyse(folder, Request(lobes=Result(lobes)))
