"""The parts of summary.html, and the figures in it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from lobemr.datasets.cases import to_folder_name
from lobemr.storage.json_format import Record
from lobemr.study.trial_data import ALL, LUNG, REGIONS, Trial, When, time_of
from lobemr.study.trial_figures import name_time, plot_by_lobe, plot_correlations, title_change
from lobemr.study.trial_methods import describe_methods
from lobemr.study.trial_statistics import MOST_GROUPS_COMPARED
from lobemr.tables.figures import render_figure
from lobemr.tables.pages import Html, element, picture, table

FIGURES = "figures"
_STYLE = """
td span { white-space: nowrap; font-variant-numeric: tabular-nums; }
td small { display: block; color: #566170; }
body > section { break-inside: auto; overflow-x: auto; }
table, figure { break-inside: avoid; }
h2, h3 { break-after: avoid; }
nav a { margin-right: 1.5em; }
h3 { font-size: 1em; }
figure { margin: 1em 0; }
figure img { width: 52em; }
@media print { body { font-size: 8pt; max-width: none; margin: 0; } }
"""
# Each further number of a list is in the tables only.
_MOST_CORRELATIONS_DRAWN = 6


class TrialPage:
    """`parts` are the page's, and `figures` the files that it links to, by name."""

    def __init__(self, trial: Trial, rows: Sequence[Record]) -> None:
        self._trial = trial
        self._rows = defaultdict(list)
        for row in rows:
            self._rows[row["measure"], row["statistic"], bool(row["since"])].append(row)
        self.figures: dict[str, bytes] = {}
        sections = {title: [*self._show_measure(key)] for key, title in trial.titles.items()}
        if pooled := [r for r in rows if r["statistic"] == "correlation" and r["group"] == ALL]:
            sections["Correlations"] = [*self._show_correlations(pooled)]
        if rows:
            text, references = describe_methods(trial, {row["statistic"] for row in rows})
            cited = element("ol", *(element("li", reference) for reference in references))
            sections["Methods"] = [element("p", text), cited]
        links = (element("a", title, href=f"#part-{n}") for n, title in enumerate(sections))
        self.parts = [element("style", Html(_STYLE)), *self._introduce(), element("nav", *links)]
        for number, (title, parts) in enumerate(sections.items()):
            self.parts.append(element("section", element("h2", title), *parts, id=f"part-{number}"))

    def _introduce(self) -> Iterator[Html]:
        trial = self._trial
        sizes = Counter(trial.group_of[subject] for subject in trial.subjects)
        groups = ", ".join(f"{group} {sizes[group]}" for group in trial.groups if group != ALL)
        yield element(
            "p",
            f"Subjects: {len(trial.subjects)}{f' ({groups})' if groups else ''}. "
            f"Exams with numbers: {len(trial.counted)} of {len(trial.cases)}.",
        )
        excluded = {case for case, row in trial.cases.items() if row.get("excluded")}
        counted = [trial.cases[case] for case in trial.cases if case in trial.counted]
        rows = trial.rows
        cautions: dict[str, set[str]] = {
            "Left out, as they were excluded": excluded,
            "Left out, as they gave no numbers": trial.cases.keys() - trial.counted - excluded,
            "Changes left out in some or all lobes, as they are not comparable": {
                row["case"] for row in rows.get("changes", ()) if not row["comparable"]
            },
            "Volumes left out, as the lungs were covered in part": {
                row["case"] for row in counted if row.get("covered") == "in part"
            },
            "Counted, though flagged and not yet reviewed": {
                row["case"]
                for row in (*counted, *rows.get("function", ()))
                if row["case"] in trial.counted and row.get("flags") and not row.get("reviewed")
            },
            "Counted with the numbers of an earlier run": {
                row["case"] for row in counted if row.get("earlier_run")
            },
        }
        for what, cases in cautions.items():
            if cases:
                names = ", ".join(sorted(cases)[:12]) + ", …" * (len(cases) > 12)
                yield element("p", f"{what} ({len(cases)}): {names}", class_="warning")
        if len(trial.groups) > MOST_GROUPS_COMPARED:
            text = f"Groups are not compared, as there are over {MOST_GROUPS_COMPARED}."
            yield element("p", text, class_="warning")
        yield element(
            "p",
            "Each subject counts once in a cell. Values are mean ± SD, with the 95% confidence "
            "interval in brackets. Each p value is corrected for the lobes and the pairs of "
            "groups, and a result is bold if p is below 0.05. summary.csv also has medians, "
            "uncorrected p values and rank tests. "
            "Research software, not for diagnosis.",
            class_="note",
        )

    def _show_measure(self, measure: str) -> Iterator[Html]:
        title = self._trial.titles[measure]
        for statistic, changed in (("change", True), ("mean", False)):
            if not (rows := self._rows[measure, statistic, changed]):
                continue
            label = title_change(title) if changed else title
            yield element("h3", "Change" if changed else "At each visit")
            differences = self._rows[measure, "difference", changed]
            yield self._tabulate([*rows, *differences], "Group")
            if any(row["n"] > 1 for row in rows):
                figure = plot_by_lobe(self._trial, measure, rows, label)
                caption = "Means with 95% confidence intervals. Each small dot is one subject."
                yield self._add_figure(f"{measure}_{statistic}", figure, f"{label}. {caption}")

    def _show_correlations(self, rows: Sequence[Record]) -> Iterator[Html]:
        note = "Spearman's coefficient over all groups. summary.csv also has it within each group."
        yield element("p", note, class_="note")
        for number, column in enumerate(dict.fromkeys(row["versus"] for row in rows)):
            own = [row for row in rows if row["versus"] == column]
            yield element("h3", column)
            yield self._tabulate(own, "Measure")
            # The first measure, at the first visit and over the longest time.
            drawn = [r for r in own if r["lobe"] == LUNG and r["measure"] == own[0]["measure"]]
            drawn = [r for r in drawn if not r["since"]][:1] + [r for r in drawn if r["since"]][-1:]
            if drawn and number < _MOST_CORRELATIONS_DRAWN:
                figure = plot_correlations(self._trial, drawn)
                caption = f"The whole lung against {column}. Each dot is one subject."
                yield self._add_figure(f"correlation_{column}", figure, caption)

    def _tabulate(self, rows: Sequence[Record], heading: str) -> Html:
        """Make a table with a column for each region."""
        trial = self._trial
        regions = [region for region in REGIONS if any(row["lobe"] == region for row in rows)]
        regions.sort(key=lambda region: region != LUNG)
        largest = max(abs(row["estimate"]) for row in rows)
        digits = min(max(1 - math.floor(math.log10(largest or 1)), int(largest < 100)), 6)
        lines: dict[tuple[When, str], dict[str, Record]] = defaultdict(dict)
        for row in sorted(rows, key=lambda row: trial.times.index(time_of(row))):
            name = " − ".join(filter(None, (row["group"], row.get("versus"))))
            if row["statistic"] == "correlation":
                name, digits = trial.titles[row["measure"]], 2
            lines[time_of(row), name][row["lobe"]] = row

        def show_line(when: When, name: str, own: dict[str, Record]) -> list[str | None]:
            sizes = sorted({row["n"] + row.get("n_versus", 0) for row in own.values()})
            size = "–".join(map(str, dict.fromkeys((sizes[0], sizes[-1]))))
            cells = [_show_cell(own[each], digits) if each in own else None for each in regions]
            return [name_time(when), name, element("span", size), *cells]

        headings = ["Visit", heading, "n", *map(REGIONS.__getitem__, regions)]
        return table(headings, (show_line(*key, own) for key, own in lines.items()))

    def _add_figure(self, name: str, figure: Any, caption: str) -> Html:
        links: list[str] = []
        for kind in ("png", "svg"):
            file = f"{to_folder_name(name)}.{kind}"
            self.figures[file] = render_figure(figure, kind)
            links += [" ", element("a", kind.upper(), href=f"{FIGURES}/{quote(file)}")]
        image = picture(self.figures[file], caption, "image/svg+xml")
        return element("figure", image, element("figcaption", caption, *links, class_="note"))


def _show_cell(row: Record, digits: int) -> Html:
    def show(key: str) -> str:
        return f"{row[key]:z.{digits}f}".replace("-", "−")

    text = show("estimate")
    if row["statistic"] == "mean" and row["sd"]:
        text += f" ± {show('sd')}"
    lines = [f"[{show('ci_low')}, {show('ci_high')}]"] if row.get("ci_low") is not None else []
    if (p := row.get("p_holm")) is not None:
        lines.append("p < 0.001" if p < 0.001 else f"p = {p:.{3 if p < 0.1 else 2}f}")
    first = element("b", text) if p is not None and p < 0.05 else text
    return element("span", first, *(element("small", line) for line in lines))
