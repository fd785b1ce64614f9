"""The methods paragraph of a trial, from the settings that its rows record."""

from lobemr.study.trial_data import Trial
from lobemr.version import VERSION

_LOBES = (
    "Pusterla O, Heule R, Santini F, et al. MRI lung lobe segmentation in pediatric cystic "
    "fibrosis patients using a recurrent neural network trained with publicly accessible CT "
    "datasets. arXiv:2108.13754."
)
_FOURIER = (
    "Bauman G, Puderbach M, Deimling M, et al. Non-contrast enhanced MRI of lung perfusion and "
    "ventilation by Fourier decomposition. Proc Intl Soc Mag Reson Med 2009;17:10."
)
# By --method: its description, and the source of its idea.
_METHODS = {
    "tracked": (
        "regression on the measured breathing signal and the tracked cardiac phase, which like "
        "nonuniform Fourier decomposition allows for varying rates",
        "Bondesson D, et al. Nonuniform Fourier-decomposition MRI for ventilation- and "
        "perfusion-weighted imaging of the lung. Magn Reson Med 2019;82(4):1312-1321. "
        "doi:10.1002/mrm.27803.",
    ),
    "matrix-pencil": (
        "matrix pencil decomposition",
        "Bauman G, Bieri O. Matrix pencil decomposition of time-resolved proton MRI for robust and "
        "improved assessment of lung ventilation and perfusion. Proc Intl Soc Mag Reson Med "
        "2016:1606.",
    ),
    "fourier": ("Fourier decomposition", _FOURIER),
    "dmd": ("dynamic mode decomposition, a variant of Fourier decomposition", _FOURIER),
    "preful": (
        "sorting the frames by phase (PREFUL), a variant of Fourier decomposition",
        _FOURIER,
    ),
}


def describe_methods(trial: Trial, statistics: set[str]) -> tuple[str, list[str]]:
    """Write the paragraph and list its references. `statistics` are those that were computed."""
    references: list[str] = []

    def cite(source: str) -> str:
        references.extend([source] * (source not in references))
        return f"[{references.index(source) + 1}]"

    def used(table: str, column: str) -> list[str]:
        rows = [row for row in trial.rows.get(table, ()) if row["case"] in trial.counted]
        return sorted({str(row[column]) for row in rows if row.get(column)})

    def count(column: str) -> int:
        return sum(bool(trial.cases[case].get(column)) for case in trial.counted)

    versions = " and ".join(used("lobes", "version")) or VERSION
    text = [f"Images were analysed with LungLobeMR {versions}."]
    if models := used("lobes", "model_hash"):
        text.append(
            f"The lungs and lobes were segmented by neural networks ({'; '.join(models)}), after "
            f"the approach of Pusterla et al. {cite(_LOBES)}."
        )
    text.append(
        f"Of {len(trial.counted)} segmentations, {count('reviewed')} were reviewed and "
        f"{count('edited')} corrected."
    )
    if methods := [_METHODS.get(name, (name, _FOURIER)) for name in used("function", "method")]:
        ways = " or by ".join(f"{words} {cite(source)}" for words, source in methods)
        rules = " or ".join(rule.split(": ")[-1] for rule in used("function", "rule"))
        text.append(
            "The free-breathing time series were registered, and ventilation and perfusion were "
            f"mapped by {ways}. The ventilation and perfusion defect percentages (VDP, QDP) are "
            f"the shares of a region, without its large vessels, whose values were {rules}."
        )
    if maps := used("maps", "map"):
        rules = " or ".join(used("maps", "defect_rule"))
        text.append(f"Further maps ({', '.join(maps)}) were measured in the same lobes.")
        text += [f"Their defects were found by the rule {rules}."] * bool(rules)
        if any(measure.endswith("xenon_vdp_percent") for measure in trial.titles):
            text.append("The gas VDP is the share below 60% of the bias-corrected lung's mean.")
    text.append(
        "Each subject counted once at each visit, with repeated exams averaged. Means are given "
        "with 95% confidence intervals from Student's t distribution."
    )
    sentences = {
        "change": "Changes between visits that were measured alike were tested by the paired t "
        "test and the Wilcoxon signed-rank test.",
        "difference": "Groups were compared by Welch's t test and the Mann–Whitney U test.",
        "correlation": "Correlations are Spearman's.",
    }
    if tests := [sentence for key, sentence in sentences.items() if key in statistics]:
        text += tests
        text.append(
            "Tests were two-sided, and corrected by Holm's method for the lobes and for the pairs "
            "of groups, but not for the measures or visits. Intervals were not corrected."
        )
    return " ".join(text), references
