"""What evaluation and training still take from here."""

from pathlib import Path

from lobemr.datasets.batch_folder import CASES, OUTCOME, batch_cases

__all__ = ["CASES", "OUTCOME", "case_name_of"]


def case_name_of(folder: Path) -> str:
    names = {case.folder_name: case.name for case in batch_cases(folder.parent)}
    return names.get(folder.name, folder.name)
