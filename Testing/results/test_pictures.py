from dataclasses import replace

import numpy as np

from lobemr.anatomy import LEFT_UPPER, LOBES, RIGHT_LOWER
from lobemr.images.orientation import reoriented
from lobemr.results.overlays import overlay
from lobemr.results.page import write_exam_page


def test_the_patients_right_is_on_the_left_and_the_head_up_in_any_axis_order(phantom):
    image, lobes = (v.cropped(np.s_[4:5, :, :]) for v in (phantom.image, phantom.lobes))
    pixels = np.array(overlay(image, lobes, LOBES))
    left_upper, right_lower = (
        np.argwhere((pixels == lobe.colour).all(axis=2)).mean(axis=0)
        for lobe in (LEFT_UPPER, RIGHT_LOWER)
    )
    assert right_lower[1] < left_upper[1]
    assert left_upper[0] < right_lower[0]
    assert np.array_equal(pixels, overlay(reoriented(image, np.eye(3)), lobes, LOBES))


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
