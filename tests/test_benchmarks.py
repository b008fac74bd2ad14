"""The benchmark refuses to time a wrong result."""

import dataclasses

import numpy as np
import pytest

from benchmarks import runner
from benchmarks.kernels import KERNELS


def nudged(result):
    result.flat[-1] += 1
    return result


def with_nan(result):
    result.flat[0] = np.nan
    return result


@pytest.mark.parametrize(
    ("name", "spoil", "complaint"),
    [
        ("sum-last", nudged, r"element \[39\]"),
        ("sum-last", with_nan, r"element \[0\] is nan"),
        ("sum-last", lambda y: y[None], "the shape"),
        ("sum-last", lambda y: y.astype("float64"), "the dtype"),
        ("argmax", nudged, r"element \[39\]"),
        ("csr-add", lambda y: y * np.float32(1.001), "element"),
        ("csr-add", lambda y: y.T.tocsr(), "other entries"),
    ],
)
def test_a_wrong_result_stops_the_race(name, spoil, complaint):
    kernel = dataclasses.replace(next(k for k in KERNELS if k.name == name), size=40)

    def careless(_, arguments):
        return runner.Contender(lambda: spoil(kernel.baseline(*arguments)))

    with pytest.raises(runner.InvalidRace, match=f"{name}, careless: {complaint}"):
        runner.race(kernel, {"careless": careless}, threads=1, rounds=1)
