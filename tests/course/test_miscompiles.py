"""Each miscompile hides on one input and shows on another, where the real compiler is right."""

import numpy as np
import pytest

import explorer as ex
from explorer.api.lowering import compilation_of
from explorer.course.miscompiles import gallery

# The stage at fault, then NumPy's value and the wrong one on the solution's input.
KNOWN = {
    "quotient": ("c", [-4, -4, -1], [-3, -3, 0]),
    "previous": ("structured", [3, 0, 1, 2], [-1, 0, 1, 2]),
    "product": ("loops", np.zeros((4, 4)), None),
    "peak": ("structured", 0, 1),
    "winner": ("scheduled", 1, 8),
    "tally": ("fused", [16, 2, 2], [13, 2, 2]),
    "lookup": ("flat", [5, 3, 1], [0, 0, 1]),
    "rescale": ("buffered", [0, 6, 10], [0, 6, 30]),
    "mirror": ("buffered", [5, 5, 5, 5], [5, 5, 8, 9]),
    "total": ("scheduled", 15, 8),
}


def solution(name):
    namespace = {"np": np}
    exec(gallery[name].solution().code, namespace)
    return namespace[name]


def arguments(name):
    inputs = compilation_of(gallery[name].lowering).signature.inputs
    arrays = [np.array(solution(name)[x.name], x.dtype) for x in inputs]
    return [ex.sparse(a, x.format) if x.format else a for a, x in zip(arrays, inputs, strict=True)]


@pytest.mark.parametrize("name", gallery)
def test_check_names_the_stage_and_the_c_is_really_wrong(name):
    stage, right, wrong = KNOWN[name]
    low = gallery[name].lowering
    assert low.check(*arguments(name)).first_failure == stage
    assert np.array_equal(compilation_of(low).traced.fn(*map(np.asarray, arguments(name))), right)
    got = low["c"].run(*arguments(name))
    assert not np.array_equal(got, right) and (wrong is None or np.array_equal(got, wrong))


@pytest.mark.parametrize("name", gallery)
def test_the_normal_path_is_right(name):
    faulty = gallery[name].lowering
    donated = [0] if compilation_of(faulty).signature.donated else []
    low = ex.lower(compilation_of(faulty).traced.fn, *arguments(name), donate=donated)
    low = low.reduce_by("unit", vector=8) if name == "winner" else low
    assert np.array_equal(low(*arguments(name)), KNOWN[name][1])


@pytest.mark.parametrize("name", gallery)
def test_it_is_labelled_drawn_and_can_be_hunted(name):
    hunt, stage = gallery[name], KNOWN[name][0]
    assert "WRONG ON PURPOSE" in repr(hunt) and "WRONG ON PURPOSE" in hunt.lowering[stage].notes
    assert "miscompiled_" in hunt.lowering.c and all("<svg" in x.svg for x in hunt.lowering)
    assert "stays hidden" in hunt.check(hunt.innocent).sentence and len(hunt.hints) >= 2
    verdict = hunt.check(solution(name))
    assert verdict and f"in the {stage} stage" in verdict.sentence


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ([1, 2], "keys 'a' and 'b'"),
        ({"a": [1.5], "b": [2]}, "cannot hold [1.5]"),
        ({"a": "seven", "b": [2]}, "cannot hold 'seven'"),
        ({"a": [1, 2], "b": [2]}, "shapes do not fit"),
        ({"a": [1, 2], "b": [2, 3, 4]}, "NumPy itself refuses"),
        ({"a": [[]], "b": [2]}, "np.ones((0, 2))"),
        ({"a": [1] * 1001, "b": [1] * 1001}, "A few are enough"),
        ({"a": ..., "b": [2]}, "Not answered yet"),
    ],
)
def test_an_answer_of_the_wrong_form_is_explained(answer, words):
    verdict = gallery["quotient"].check(answer)
    assert not verdict and words in verdict.sentence


def test_the_default_inputs_of_check_include_an_empty_reduction():
    assert gallery["product"].lowering.check().first_failure == "loops"
