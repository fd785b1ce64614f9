from dataclasses import replace

import numpy as np
import pytest

from lobemr.analysis.quantify import quantify
from lobemr.anatomy.structures import LEFT_UPPER, LOBES, RIGHT_LOWER
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.volume import Volume
from lobemr.results import overlays
from lobemr.results.overlays import draw_overlay
from lobemr.results.page import MapNumbers, write_exam_page
from lobemr.results.result import Result


def overlay(image, labels):
    return draw_overlay(Result(labels, image=image))


def test_the_patients_right_is_on_the_left_and_the_head_up_in_any_axis_order(phantom):
    image, lobes = (v.cropped(np.s_[4:5, :, :]) for v in (phantom.image, phantom.lobes))
    pixels = np.array(overlay(image, lobes))
    left_upper, right_lower = (
        np.argwhere((pixels == lobe.colour).all(axis=2)).mean(axis=0)
        for lobe in (LEFT_UPPER, RIGHT_LOWER)
    )
    assert right_lower[1] < left_upper[1]
    assert left_upper[0] < right_lower[0]
    assert np.array_equal(pixels, overlay(reorient(image, np.eye(3)), lobes))


@pytest.mark.parametrize("step", [1, -1])
def test_a_coronal_picture_with_an_axial_header_is_hung_head_up(phantom, step):
    image, lobes = (v.cropped(np.s_[4:5, :, :]) for v in (phantom.image, phantom.lobes))
    axial = coronal_grid((64, 1, 64), image.grid.spacing[[1, 0, 2]])
    flat, labels = (Volume(v.voxels.swapaxes(0, 1)[::step], axial) for v in (image, lobes))
    picture = draw_overlay(Result(labels, image=flat, plane_overruled=True))
    assert np.array_equal(picture, overlay(image, lobes))


def test_the_page_gives_confidence_until_the_lobes_are_edited(result, tmp_path):
    result = replace(result, confidence={lobe.key: 0.871 for lobe in LOBES})
    for edited, cells in ((False, 5), (True, 0)):
        write_exam_page(replace(result, edited=edited), tmp_path / "page.html")
        assert (tmp_path / "page.html").read_text(encoding="utf-8").count(">0.87<") == cells


def test_the_page_of_an_exam_stands_alone_and_shows_flags_and_review(result, tmp_path):
    def page(result):
        write_exam_page(result, tmp_path / "page.html", "<b>")
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    plain = page(result)
    assert "Not reviewed" in plain
    assert "<h2>&lt;b&gt;</h2>" in plain
    assert plain.count('src="') == plain.count('src="data:image/jpeg') == 1
    marked = page(replace(result, reviewed=True, lung_certainty=0.6))
    assert "Marked as reviewed" in marked
    assert "low-certainty" in marked


def test_the_page_of_a_still_image_holds_numbers_case_date_and_reader(result, tmp_path):
    values = result.labels.with_voxels(result.labels.voxels * 111.0)
    rows = quantify(result.labels, result.structures, {"T1": values})
    numbers = [MapNumbers("T1 <map>", rows, values, result.labels, "The rule.")]
    result = replace(result, reader="Dr Ö")
    write_exam_page(result, tmp_path / "a.html", "CF012", date="2026-03-01", numbers=numbers)
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    for text in ("CF012", "2026-03-01", "Dr Ö", "T1 &lt;map&gt;", ">444<", "The rule."):
        assert text in page
    assert page.count("<img") == 2


def test_slices_are_numbered_in_the_images_own_order(phantom, monkeypatch):
    numbers = []
    monkeypatch.setattr(overlays, "_write_corners", lambda tile, sides, n: numbers.append(n))
    for step in (1, -1):
        overlay(phantom.image.cropped(np.s_[::step, :, :]), phantom.lobes)
    assert "".join(numbers) == "1234567887654321"
