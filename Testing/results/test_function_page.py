import base64
import io
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from lobemr.analysis.function_table import summarize_function
from lobemr.anatomy.anatomy import Anatomy
from lobemr.exams.reading import read_exam
from lobemr.functional.exam_maps import Settings, compute_maps
from lobemr.functional.function_page import write_function_page
from lobemr.phantom import write_exam
from lobemr.results.flags import Flag
from lobemr.results.result import Result


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("film")
    lobes = write_exam(folder, slices=3, frames=60, pixels=48).truth.lobes
    return Result(lobes), compute_maps(read_exam(folder), lobes, Settings(skip_slices=[3]))


def write(path, result, maps, defects=None, **facts):
    summary = summarize_function(maps, result.labels, result.anatomy)
    summary = replace(summary, defects=defects or summary.defects)
    write_function_page(path, result, maps, summary, **facts)
    return path.read_text(encoding="utf-8"), summary


def test_the_page_holds_the_numbers_the_rule_and_what_was_left_out(measured, tmp_path):
    page, summary = write(
        tmp_path / "a.html", *measured, case="<CF>", date="2026-03-01", reader="Ö"
    )
    text = re.sub(r"(<[^>]*>)+", "|", page).replace("&#x27;", "'")
    row = summary.rows[2]
    numbers = f"{row['ventilation']:.2f}|{row['vdp_percent']:.1f}|{row['perfusion']:.1f}"
    assert f"Right upper lobe|{row['volume_ml']:.0f}|{numbers}|{row['qdp_percent']:.1f}|" in text
    pulses = "|".join(f"{quality.pulse_bpm:.0f}" for quality in measured[1].slices[:2])
    assert f"Pulse a minute|{pulses}|\N{EN DASH}|" in text
    for part in ("&lt;CF&gt;", "2026-03-01", "|Ö|", summary.rule.describe(), "slice 3: left out"):
        assert part in text


def test_each_map_shows_its_own_defects(measured, tmp_path):
    result, maps = measured

    def pictures(value):
        defects = result.labels.with_voxels(np.uint8(value) * (result.labels.voxels > 0))
        page, _ = write(tmp_path / "a.html", result, maps, defects)
        found = re.findall(r'base64,([^"]*)', page)
        return [np.array(Image.open(io.BytesIO(base64.b64decode(data)))) for data in found]

    plain = pictures(0)
    for value, changed in ((1, [True, False]), (2, [False, True])):
        assert [(a != b).any() for a, b in zip(pictures(value), plain, strict=True)] == changed


def test_a_removed_lobe_reads_absent(measured, tmp_path):
    result, maps = measured
    labels = result.labels.with_voxels(np.uint8([0, 1, 1, 3, 4, 5])[result.labels.voxels])
    page, _ = write(tmp_path / "a.html", Result(labels, Anatomy(absent=frozenset({"LL"}))), maps)
    assert "<td>Left lower lobe</td><td>absent</td>" in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_prints_on_one_a4_sheet_even_with_many_flags(measured, tmp_path):
    result, maps = measured
    flags = (Flag("fluid", "A message of two lines. " * 7),) * 6
    write(tmp_path / "a.html", replace(result, findings=flags), maps)
    options = [
        *("--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"),
        *(f"--user-data-dir={tmp_path / 'profile'}", f"--print-to-pdf={tmp_path / 'a.pdf'}"),
    ]
    page = (tmp_path / "a.html").as_uri()
    subprocess.run(["chromium", *options, page], check=True, capture_output=True, timeout=120)
    sheets = re.findall(rb"/MediaBox \[0 0 (\S+) (\S+)\]", (tmp_path / "a.pdf").read_bytes())
    assert [(round(float(w)), round(float(h))) for w, h in sheets] == [(595, 842)]
