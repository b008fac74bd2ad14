"""A saved notebook may ask for a file by the path that it had in an earlier release."""

import pytest

from explorer import ExplorerError, course

RELEASED = """
arguments.py calling.py index/__init__.py index/arithmetic.py index/importing.py
index/notation.py index/ranges.py index/sets.py index/simplify.py loops/events.py lowering.py
measure.py memory_report.py names.py nest.py running.py scalar/__init__.py scalar/evaluate.py
scalar/exponential.py scalar/expr.py scalar/notation.py scalar/reducers.py scalar/sharing.py
scalar/simplify.py scalar/table.py scalar/typing.py scalar/zeros.py scheduling.py signature.py
stage.py storage/__init__.py storage/arrays.py storage/formats.py storage/importing.py
storage/matrix_market.py structured/repeat.py viewing.py
"""


@pytest.mark.parametrize("path", RELEASED.split())
def test_a_file_that_has_moved_is_still_found(path):
    assert course.source(path).code.startswith('"""')


def test_it_is_shown_under_its_present_path():
    listing = course.source("index/simplify.py")
    assert listing.title == "explorer/core/index/simplify.py" and "def simplify(" in listing.code


def test_a_file_that_never_existed_is_refused():
    with pytest.raises(ExplorerError, match="no file 'index/lost"):
        course.source("index/lost.py")
