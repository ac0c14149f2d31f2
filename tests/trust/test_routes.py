"""A quick slice of the calibration run. Its limits allow for the chance in so few models."""

import numpy as np
import pytest

from tests.trust.calibration import Tally, measure, uniformity


def check(tally, route):
    shortfalls = "\n".join(tally.shortfalls)
    for row in tally.distances:
        is_random = not row.endswith(("exact", "quadrature"))
        assert np.mean(tally.all_of(row) <= 3) >= (0.96 if is_random else 1), shortfalls
    one_model = tally.asked[route] / tally.models[route]
    assert tally.refused[route] <= one_model + 0.05 * tally.asked[route], shortfalls
    assert min(uniformity(tally.ranks[route])) > 0.001


@pytest.mark.parametrize(
    ("route", "models"),
    [
        ("auto", 24),
        ("quadrature", 10),
        ("importance", 24),
        ("hmc", 16),
        ("nuts", 4),
        ("smc", 12),
        ("gibbs", 12),
        ("metropolis", 12),
        ("rejection", 12),
        ("inverse", 12),
    ],
)
def test_the_truth_lies_within_three_errors(route, models):
    check(measure(route, range(models), Tally()), route)


def test_vague_priors_waves_and_angles():
    tally = measure("auto", range(25, 28), Tally())
    for kinds in tally.distances.values():
        kinds.pop("hpd", None)  # draws cannot tell whether a peak at a region's edge is inside it
    check(tally, "auto")


@pytest.mark.parametrize("route", ["importance", "hmc"])
def test_routes_agree_where_there_is_no_oracle(route):
    check(measure(route, range(6), Tally(), has_oracle=False), route)
