"""Putting known lobes into a scene as a result, with no network run."""

from lobemr.analysis.analysis import Analysis
from lobemr.results.result import Result
from LungLobeMRLib.bridge.volume_nodes import add_volume
from LungLobeMRLib.logic.node_analysis import add_result


def add_true_lobes(scene, chest, name, **of_result):
    lobes = Result(chest.lobes, image=chest.image, model_hashes={"lobes": "ab" * 32}, **of_result)
    return add_result(scene, Analysis(lobes), add_volume(scene, chest.image, name))
