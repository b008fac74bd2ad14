"""Long sweeps of cases. `make test` runs a sample of each, and `make test-all` the whole.

Mark such a test `bulk`. If it has parameters, the sample is every sixth case. If it has none, it is
left out. A property test says `@sweep(120)` for 120 examples, of which the sample is 20.
"""

import os
from collections import Counter

import pytest
from hypothesis import settings

ONE_IN = 1 if os.environ.get("ALL_CASES") else 6


def sweep(examples):
    sampled = settings(max_examples=examples // ONE_IN)
    return lambda test: pytest.mark.bulk(sampled(test))


def sample_of(tests):
    cases_so_far = Counter()
    for test in tests:
        if ONE_IN == 1 or not test.get_closest_marker("bulk"):
            yield test
        elif hasattr(test, "callspec") or hasattr(test.function, "hypothesis"):
            if cases_so_far[test.function] % ONE_IN == 0:
                yield test
            cases_so_far[test.function] += 1
