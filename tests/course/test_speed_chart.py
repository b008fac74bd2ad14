"""The chart's bars are in proportion, and its labels stay text."""

from xml.etree import ElementTree

import pytest

import explorer as ex
from explorer import course


def test_bars_are_in_proportion_and_numpy_is_one():
    chart = course.speed_chart({"<b>&": 4000, "tiled": 1000}, {"<b>&": 0.5, "threads": 2.0})
    svg = ElementTree.fromstring(chart.svg)
    _, *bars = (float(rect.get("width")) for rect in svg.findall(".//{*}rect"))
    assert [bar / bars[0] for bar in bars] == [1, 0.25, 0.25, 1, 0.5]
    assert {"<b>&", "4,000", "0.50 × NumPy", "1.00 × NumPy"} <= set(svg.itertext())


@pytest.mark.parametrize("speedup", [-1, float("nan"), float("inf")])
def test_a_number_with_no_length_is_refused(speedup):
    with pytest.raises(ex.ExplorerError, match="finite"):
        course.speed_chart({}, {"sparse": speedup})
