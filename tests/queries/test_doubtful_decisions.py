"""Decisions that have no answer, or none that the numbers support."""

import numpy as np
import pytest
from scipy import optimize, stats

import bayeslang
from bayeslang.errors import Undefined, Unreliable

SAMPLED = """param a, b, c ~ StudentT(9, 0, 1); observe [0, 0, 0] ~ Logistic([a + b, b + c, a], 1)
use hmc; """


def answer(script, seed=0):
    return bayeslang.run(script, seed=seed).answers[-1]


@pytest.mark.parametrize(
    "script",
    [
        "param p ~ Beta(4, 8); decide x in (0, 1) loss x != p",
        "param p ~ Beta(4, 8); decide x in (0, 1) utility if x == p then 5 else 0",
        "param p ~ Beta(4, 8); decide x in (0, 1) loss abs(x - p) > 0",
        "param p[2] ~ Beta(4, 8); decide x[2] in (0, 1) loss sum(x != p)",
        "param p ~ Gamma(4, 1); decide x in 0..9 loss 2 * (x != p)",
        SAMPLED + "decide x in (-5, 5) loss x != a + b",
    ],
)
def test_zero_one_loss_on_a_continuous_quantity_has_no_best_action(script):
    with pytest.raises(Undefined, match="probability zero"):
        answer(script)


@pytest.mark.parametrize(
    ("prior", "loss", "best"),
    [
        ("Binomial(10, 0.33)", "x != p", 3),
        ("Mixture([0.2, 0.8], [Point(1), Normal(4, 1)])", "x != p", 1),
        ("Beta(4, 8)", "(x != p) + 0.001 * (x - p) ^ 2", 1 / 3),
    ],
)
def test_zero_one_loss_counts_only_at_atoms(prior, loss, best):
    found = answer(f"param p ~ {prior}; (decide x in [0, 10] loss {loss}).action")
    assert found.value == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("seed", range(2))
def test_a_harmless_tie_is_still_decided(seed):
    """By symmetry every expected loss is the same."""
    named = answer(SAMPLED + "(decide loss {up: a, down: -a, shared: c}).action", seed)
    listed = answer(SAMPLED + "(decide x in set([-1, 1]) loss (x - b) ^ 2).action", seed)
    assert named.value in ("up", "down", "shared") and abs(listed.value) == 1


@pytest.mark.parametrize(
    "decision", ["loss {risk: ruin, insure: 1}", "x in 0..1 loss x + (1 - x) * ruin"]
)
def test_a_loss_that_no_draw_met_is_not_risked(decision):
    """The sum is Gamma(80, 20). Its tail is either measured, or admitted to be unknown."""
    assert 1e9 * stats.gamma.sf(7, 80, scale=1 / 20) > 10
    script = "param c[4] ~ Gamma(20, 20); let ruin = 1e9 * (sum(c) > 7)"
    try:
        assert answer(f"{script}; (decide {decision}).action").value in ("insure", 1)
    except Unreliable as refusal:
        assert "too uncertain to name an action" in refusal.message


@pytest.mark.parametrize(
    "decision",
    [
        "loss {go: a, stay: 40}",
        "utility {go: exp(a / 9) + b, stay: -30, wait: c - 50}",
        "x in 0..20 loss a + x * (30 + b)",
        "x in [0, 1] loss a + x * (30 + b)",
    ],
)
def test_knowing_the_truth_is_never_worth_less_than_nothing(decision):
    found = answer(f"{SAMPLED}(decide {decision}).evpi")
    assert 0 <= found.value <= 3 * np.asarray(found.error) + 1e-6


def test_a_margin_against_a_rare_loss_with_a_known_law():
    script = "param x[3] ~ Gamma(3, 1); (decide a in (0, 60) loss a + 1e6 * (sum(x) > a)).action"
    found = bayeslang.run(script).answers[-1]
    right = optimize.brentq(lambda a: 1e6 * stats.gamma.pdf(a, 9) - 1, 10, 60)
    assert found.value == pytest.approx(right, rel=1e-5, abs=3 * found.error)


@pytest.mark.parametrize("fixed", [0, 1000])
def test_a_margin_is_not_set_at_the_last_draw(fixed):
    script = f"""param x[3] ~ Logistic(0, 1)
    decide a in (0, 60) loss {fixed} + a + 1e6 * (sum(x) > a)"""
    with pytest.raises(Unreliable, match="few draws or none"):
        bayeslang.run(script)


@pytest.mark.parametrize("seed", range(4))
def test_a_near_tie_among_many_actions_is_settled_by_their_exact_means(seed):
    script = "param m[6] ~ Normal(0, 1); (decide i in 1..6 utility m[i] + 0.001 * i).action"
    assert bayeslang.run(script, seed=seed).answers[-1].value == 6
