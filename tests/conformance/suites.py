"""Read the outside test data, from the folder that EXPLORER_CONFORMANCE names."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    op: str
    attrs: dict
    inputs: tuple
    outputs: tuple
    folds: bool | None


def data_folder():
    if folder := os.environ.get("EXPLORER_CONFORMANCE"):
        return Path(folder)
    reason = "EXPLORER_CONFORMANCE does not name the outside test data (see docs/conformance.md)"
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def load(suite):
    files = sorted((data_folder() / suite).glob("*.jsonl"))
    if not files:
        pytest.fail(f"There is no .jsonl file in {data_folder() / suite}", pytrace=False)
    return [_case(json.loads(line)) for file in files for line in file.read_text().splitlines()]


def _case(record):
    inputs, outputs = (tuple(map(_tensor, record[side])) for side in ("inputs", "outputs"))
    return Case(record["name"], record["op"], record["attrs"], inputs, outputs, record.get("folds"))


def _tensor(record):
    values = [float(value) if isinstance(value, str) else value for value in record["data"]]
    array = np.array(values, record["dtype"]).reshape(record["shape"])
    array.flags.writeable = False
    return array


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def assert_identical(got, expected, context=""):
    """In value, shape and dtype."""
    np.testing.assert_array_equal(np.asarray(got), expected, err_msg=context, strict=True)
