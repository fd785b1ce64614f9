import html
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from pypdf import PdfReader

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.context import Context
from lobemr.analysis.other_maps import OtherMap
from lobemr.analysis.reporting import (
    describe_quality,
    make_report,
    summarise,
    to_notebook_html,
    write_reports,
)
from lobemr.anatomy.anatomy import Anatomy
from lobemr.reports.drawings import LobeLabel, draw_lobe_diagram
from lobemr.reports.report_model import Table
from lobemr.results.flags import Flag


def written(analysis, folder, context=None):
    """The text of the HTML, and of each sheet of the PDF."""
    write_reports(analysis, context or Context(), folder, dicom=False)
    page = (folder / "report.html").read_text(encoding="utf-8")
    texts = [html.unescape(re.sub(r"<[^>]*>", " ", page))]
    texts += [sheet.extract_text() for sheet in PdfReader(folder / "report.pdf").pages]
    return [" ".join(text.split()) for text in texts]


def table_of(report):
    table = next(block for block in report.pages[0] if isinstance(block, Table))
    return {row[0].text: dict(zip(table.header, row, strict=True)) for row in table.rows}


def with_flags(analysis):
    flags = tuple(Flag("fluid", f"Message {n} of two lines. " * 7) for n in range(6))
    return replace(analysis, segmentation=replace(analysis.segmentation, findings=flags))


def test_both_formats_say_the_same_on_one_sheet_for_each_reader(analysis, tmp_path):
    analysis = replace(analysis, facts=replace(analysis.facts, age_years=9))
    context = Context(subject="<b>CF&1", date="2026-03-01")
    page, first, second = written(analysis, tmp_path, context)
    row = analysis.rows[2]
    for text in (page, first):
        assert f"Right upper lobe {row['vdp_percent']:.1f} ±" in text
        assert f"{row['ventilation']:.2f} {row['perfusion']:.1f} {row['volume_ml']:.0f}" in text
        for part in ("<b>CF&1", "2026-03-01", "9 years", *summarise(analysis), "no normal limits"):
            assert part in text
    slices = analysis.maps.slices
    assert (
        f"3 {slices[2].quality} {slices[2].frames_used} {slices[2].breaths_per_minute:.0f}"
        in second
    )
    assert "<b>CF&1" in second


def test_the_same_analysis_gives_the_same_bytes(analysis, tmp_path):
    found = []
    for _ in range(2):
        written(analysis, tmp_path)
        found.append({path.name: path.read_bytes() for path in tmp_path.iterdir()})
    assert found[0] == found[1]


def test_an_id_in_any_script_can_be_told_from_another(analysis, tmp_path):
    still = Analysis(analysis.segmentation)
    page, sheet = written(still, tmp_path, Context("Łódź-Иван-山田-홍-א😀\x01"))
    assert "Łódź-Иван-山田-홍-א😀" in page
    assert "Łódź-Иван-山田-홍-[U+05D0]" in sheet.replace(" ", "")


def test_many_flags_leave_the_first_page_on_one_sheet(analysis, tmp_path):
    _, first, second = written(with_flags(analysis), tmp_path)
    assert "Message 5" in first
    assert "Whole lung" in first
    assert "Details by slice" in second


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_prints_the_first_page_on_one_a4_sheet(analysis, tmp_path):
    written(with_flags(analysis), tmp_path)
    options = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    options += ["--disable-background-networking", "--disable-component-update"]
    options += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options += [f"--user-data-dir={tmp_path / 'profile'}", f"--print-to-pdf={tmp_path / 'a.pdf'}"]
    page = (tmp_path / "report.html").as_uri()
    subprocess.run(["chromium", *options, page], check=True, capture_output=True, timeout=120)
    first, _ = PdfReader(tmp_path / "a.pdf").pages
    assert (round(first.mediabox.width), round(first.mediabox.height)) == (595, 842)
    assert "not for diagnosis" in first.extract_text()


@pytest.mark.parametrize("situs", ["usual", "inversus"])
def test_the_diagram_has_the_patients_right_on_its_left_and_upper_lobes_on_top(situs):
    anatomy = Anatomy(situs)
    labels = {part: LobeLabel("", (200, part.label, 0)) for part in anatomy.expected}
    pixels = np.asarray(draw_lobe_diagram(anatomy, labels))
    centres = {p: np.argwhere((pixels == labels[p].fill).all(axis=2)).mean(axis=0) for p in labels}
    for lung in anatomy.lungs:
        down, across = np.transpose([centres[lobe] for lobe in anatomy.lobes_of(lung)])
        assert list(down) == sorted(down)
        assert {*(across < pixels.shape[1] / 2)} == {lung.key == "right"}


def test_each_map_shows_its_own_defects_on_the_subjects_scale(analysis):
    def tiles(bit, context):
        changed = replace(analysis)
        inside = np.uint8(bit) * (analysis.segmentation.labels.voxels > 0)
        defects = analysis.summary.defects.with_voxels(inside)
        vars(changed)["summary"] = replace(analysis.summary, defects=defects)
        return [each.tiles[2].tobytes() for each in make_report(changed, context).slices[1:]]

    plain = tiles(0, Context())
    for bit, context, differ in (
        (1, Context(), [True, False]),
        (2, Context(), [False, True]),
        (0, Context(colour_ranges={"perfusion": (0, 50)}), [False, True]),
    ):
        assert [a != b for a, b in zip(tiles(bit, context), plain, strict=True)] == differ


def test_limits_mark_only_what_exceeds_them(analysis):
    rows = {row["lobe"]: row for row in analysis.rows}
    limits = {key: {"vdp_percent": row["vdp_percent"] + 1} for key, row in rows.items()}
    limits["RU"]["vdp_percent"] -= 2
    table = table_of(make_report(analysis, Context(normal_limits=limits, controls=9)))
    assert [name for name, row in table.items() if row["VDP (%)"].style == "alert"] == [
        "Right upper lobe"
    ]


def test_a_removed_lobe_reads_absent(analysis):
    labels = analysis.segmentation.labels
    labels = labels.with_voxels(np.uint8([0, 1, 1, 3, 4, 5])[labels.voxels])
    report = make_report(analysis.with_lobes(labels, Anatomy(absent=frozenset({"LL"}))))
    assert table_of(report)["Left lower lobe"]["VDP (%)"].text == "absent"
    assert report.remarks[0] == "The left lower lobe is absent."
    assert report.facts["Lobes"] == "not reviewed, edited"


def test_slices_that_are_left_out_lower_the_share_and_end_the_summary(analysis):
    def without(*slices):
        return replace(analysis, review=replace(analysis.review, skip_slices=slices))

    volumes = [row["volume_ml"] for row in analysis.slice_rows]
    share = int(re.search(r"measured: (\d+)%", describe_quality(without(3)))[1])
    assert share == pytest.approx(100 - 100 * volumes[2] / sum(volumes), abs=2)
    assert describe_quality(without(2, 3, 4)).startswith("Quality: failed.")
    assert "%" not in " ".join(summarise(without(2, 3, 4)))


def test_a_lobe_whose_numbers_are_withheld_is_named_on_the_first_page(analysis):
    report = make_report(replace(analysis, review=replace(analysis.review, skip_slices=(1, 2))))
    assert table_of(report)["Right middle lobe"]["VDP (%)"].text == "\N{EN DASH}"
    assert [text for text in report.remarks if re.match(r".*RML.*: No VDP or QDP", text)]


def test_a_still_image_has_volumes_and_any_other_maps(analysis, tmp_path):
    lobes = replace(analysis.segmentation, confidence={"RU": 0.871}, reviewed=True, reader="Dr Ö")
    values = lobes.labels.with_voxels(lobes.labels.voxels * 111.0)
    maps = {"T1": OtherMap({"": values}, "ms"), "T2": OtherMap(problem="It is cut short.")}
    _, first, *later = written(Analysis(lobes, other_maps=maps), tmp_path)
    assert f"holds {sum(each.ml for each in lobes.volumes):.0f} ml" in first
    for text in ("0.87", "reviewed by Dr Ö"):
        assert text in first
    assert "VDP" not in first
    for text in ("T1 (ms)", "Right middle lobe 444", "Not measured: It is cut short."):
        assert text in " ".join(later)


def test_an_expiration_leads_the_report_of_a_still_image(analysis, tmp_path):
    lobes = analysis.segmentation
    exhaled = lobes.labels.with_voxels(np.where(lobes.labels.voxels == 2, 0.05, 0.4))
    still = Analysis(lobes, other_maps={"expiration": OtherMap({"": exhaled}, kind="expiration")})
    _, first, second = written(still, tmp_path)
    lost = sum(each.ml * (0.05 if each.structure.key == "LL" else 0.4) for each in lobes.volumes)
    assert f"The lungs lose {lost:.0f} ml" in first
    assert "expiration. LLL: It empties less than half" in first
    assert "Inspiration (ml)" in first
    assert "Share (%)" in second
    gained = OtherMap({"": exhaled.with_voxels(-exhaled.voxels / 10)}, kind="expiration")
    assert "no smaller" in summarise(Analysis(lobes, other_maps={"expiration": gained}))[-1]


def test_another_map_has_its_own_colours_even_if_it_is_called_ventilation(analysis):
    labels = analysis.segmentation.labels
    other = OtherMap({"": labels.with_voxels((labels.voxels > 0) * 250.0)})
    report = make_report(replace(analysis, other_maps={"ventilation": other}))
    assert report.pages[-1][0].pictures[0].description.endswith("from 0 to 300")


def test_an_exam_without_lobes_or_maps_says_so(analysis, tmp_path):
    lobes = analysis.segmentation
    empty = Analysis(replace(lobes, labels=lobes.labels.with_voxels(0 * lobes.labels.voxels)))
    assert "No lung was segmented" in written(empty, tmp_path)[1]
    unmapped = replace(analysis, computed_maps=None, no_maps="It has no frame times.")
    assert "not measured. It has no frame times." in written(unmapped, tmp_path)[1]


def test_a_notebook_gets_the_table_and_pictures_and_no_style_sheet(analysis):
    shown = to_notebook_html(analysis)
    assert (shown.count("<table"), shown.count("<img"), shown.count("<style")) == (1, 4, 0)
