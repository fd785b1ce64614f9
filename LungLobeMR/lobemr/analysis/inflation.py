"""From two breath-holds to each lobe's change in volume, in one call."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.measure import as_path as as_path
from lobemr.analysis.other_maps import MapSource
from lobemr.analysis.request import Request
from lobemr.analysis.saving import save_analysis
from lobemr.analysis.steps import analyse
from lobemr.anatomy.anatomy import Declared
from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.results.result import Result
from lobemr.segmentation.segment import FileName


class InflationResult(Analysis):
    """The analysis of an inspiration image. `map_rows` hold each lobe's two volumes."""

    @property
    def ventilation(self) -> Volume | None:
        """The share of its inspired volume that the lung loses, on the expiration image."""
        return self.measured_maps[0].values

    def save(
        self,
        folder: FileName,
        *,
        overwrite: bool = False,
        say: Callable[[str], None] = lambda _: None,
    ) -> Path:
        """Write the folder as `lobemr inflation` does, and return the report's path."""
        return save_analysis(self, Path(folder), overwrite=overwrite, say=say)


def measure_inflation(
    inspiration: FileName | Volume,
    expiration: FileName | Volume,
    *,
    lobes: FileName | Result | None = None,
    situs: str | None = "auto",
    absent: str | Iterable[str] = (),
    models: Sequence[FileName] = (),
) -> InflationResult:
    """Segment the lobes in inspiration, and carry them to expiration. Nothing is written.

    `lobes` are corrected lobes of the inspiration image. The rest is as in `segment`.
    """
    request = Request(
        lobes=as_path(lobes),
        declared=Declared.parse(situs, absent),
        models=tuple(map(Path, models)),
        function=None,
        other_maps={"ventilation": MapSource(as_path(expiration), expiration=True)},
    )
    analysis = analyse(as_path(inspiration), request)
    if problem := analysis.other_maps["ventilation"].problem:
        raise InputError(f"The expiration image was not measured: {problem}")
    result = analysis.segmentation
    if isinstance(path := as_path(expiration), Path):
        result = replace(result, inputs=(*result.inputs, path))
    return InflationResult(**vars(replace(analysis, segmentation=result)))
