"""Every rewrite leaves the density as it was, point by point."""

import numpy as np
import pytest
from scipy import special, stats

from bayeslang import graph as g
from bayeslang.inference.rewrites.gaussian import ImplicitNormal
from bayeslang.inference.rewrites.plan import apply_rules, eliminate, sums
from bayeslang.inference.target import Target
from tests.trust import large, small
from tests.trust.parts import text
from tests.trust.trials import RECIPES, TANGLED, generate, start

EVERY = [*dict.fromkeys(RECIPES), *TANGLED]
POINTS = 3


def whole(posterior):
    return posterior.joint_behind(g.add_all(map(g.total, posterior.model.unknowns)))[1]


def joint_of(script):
    """The density of all the parameters, and the nodes that stand for them, by name."""
    posterior = start(script).posterior()
    return whole(posterior), {u.name: posterior.resolve(u) for u in posterior.model.unknowns}


def log_density(joint, values):
    return joint.constant + g.evaluate([joint.log_density], values)[0]


def at(nodes, values, lane):
    lanes = {v: x[..., lane, None] for v, x in values.items()}
    return [x[..., 0] for x in g.evaluate(nodes, lanes)]


def log_conditional(step, values):
    dist, v = step.conditional, step.variable
    if not isinstance(dist, ImplicitNormal):
        return g.evaluate([g.total(dist.log_density(v))], values)[0]
    nodes = [v, dist.mean(), dist.spread * dist.loadings(g.constant(np.eye(v.size)))]
    logs = []
    for x, mean, root in (at(nodes, values, lane) for lane in range(POINTS)):
        root = np.linalg.qr(root.T, "r").T
        z = np.linalg.solve(root, x - mean)
        logs.append(stats.norm.logpdf(z).sum() - np.linalg.slogdet(root)[1])
    return np.array(logs)


def check_eliminations(seed, recipes=EVERY, planner=eliminate):
    """The density before a step is that after it times the conditional. Returns the notes."""
    case = generate(seed, recipes)
    posterior = start(case.script).posterior()
    joint = whole(posterior)
    steps = planner(joint).steps
    if not steps:
        return []
    variables = list(joint.supports)
    values = dict(
        zip(variables, posterior.draws(variables, POINTS).evaluate_all(variables), strict=True)
    )
    for step in steps:
        if step.parts:
            origin = {step.variable: g.constant(np.zeros(step.variable.shape))}
            offsets = [g.flatten(v - g.substitute(x, origin)) for v, x in step.parts.items()]
            flat = g.evaluate(offsets, values)
            values[step.variable] = np.concatenate(flat)
        after = log_density(step.rest, values) + log_conditional(step, values)
        tolerance = 1e-8 + 1e4 * case.rounding
        assert after == pytest.approx(log_density(joint, values), rel=1e-9, abs=tolerance), (
            step.note
        )
        joint = step.rest
    return [step.note for step in steps]


def test_eliminations_keep_the_density():
    notes = " ".join(note for seed in range(2 * len(EVERY)) for note in check_eliminations(seed))
    for rewrite in ("dense", "kernel is"):
        assert rewrite in notes


@pytest.mark.parametrize(
    ("recipe", "rewrite"),
    [
        (small.censored, "between its limits"),
        (large.groups, "sparse"),
        (large.random_walk, "sparse"),
    ],
)
def test_rarer_eliminations_keep_the_density(recipe, rewrite):
    notes = [note for seed in range(16) for note in check_eliminations(seed, [recipe])]
    assert rewrite in " ".join(notes)


@pytest.mark.parametrize("recipe", [small.mixture, small.change_point])
def test_sums_keep_the_density(recipe):
    def summing(joint):
        return apply_rules(joint, [sums])

    notes = [note for seed in range(8) for note in check_eliminations(seed, [recipe], summing)]
    assert "summed out" in " ".join(notes)


@pytest.mark.parametrize("seed", range(12))
def test_sufficient_statistics_equal_the_rows(seed):
    rng = np.random.default_rng(seed)
    count, offset = 200, rng.choice([0, 1e6])
    x, group = rng.normal(size=(count, 3)), rng.integers(4, size=count)
    x[:, 2] = x[:, 1] + rng.choice([1, 1e-7]) * x[:, 2]
    weight = rng.uniform(0.5, 2, count) if seed % 2 else 1.0
    y, counts = offset + rng.normal(size=count), rng.poisson(3, count)
    pairs = offset + rng.normal(size=(count, 2))
    joint, named = joint_of(f"""
        param a[4] ~ flat; param b[3] ~ flat; param s in (0, inf) ~ flat
        observe {text(y)} ~ Normal(a[{text(group + 1)}] + {text(x)} @ b, s * {text(weight)})
        observe {text(counts)} ~ Poisson(s)
        observe {text(counts + 0.5)} ~ Gamma(s, 2)
        observe {text(pairs)} ~ MvNormal(a[1..2], s * [[2, 1], [1, 3]])
    """)
    a, b, s = offset + rng.normal(size=4), rng.normal(size=3), rng.lognormal()
    expected = (
        stats.norm.logpdf(y, a[group] + x @ b, s * weight).sum()
        + stats.poisson.logpmf(counts, s).sum()
        + stats.gamma.logpdf(counts + 0.5, s, scale=0.5).sum()
        + stats.multivariate_normal.logpdf(pairs, a[:2], s * np.array([[2, 1], [1, 3]])).sum()
    )
    values = {named[name]: np.array(v)[..., None] for name, v in zip("abs", (a, b, s), strict=True)}
    assert log_density(joint, values) == pytest.approx(expected, rel=1e-9)
    assert max(node.size for node in g.walk(joint.terms) if node.free) < count


LINKS = {
    "3 ~ Binomial(5, logistic(e))": lambda e: (
        np.log(10) + 3 * special.log_expit(e) + 2 * special.log_expit(-e)
    ),
    "0 ~ Bernoulli(logistic(e))": lambda e: special.log_expit(-e),
    "1 ~ Bernoulli(logit = e)": special.log_expit,
    "4 ~ Poisson(exp(e))": lambda e: 4 * e - np.exp(e) - np.log(24),
    "4 ~ Poisson(log_rate = e)": lambda e: 4 * e - np.exp(e) - np.log(24),
}


@pytest.mark.parametrize("observation", LINKS)
def test_fused_links_equal_the_two_steps(observation):
    joint, named = joint_of(f"param e ~ flat; observe {observation}")
    e = np.array([-800, -40, -1.5, 0, 0.3, 40, 600])
    assert log_density(joint, {named["e"]: e}) == pytest.approx(LINKS[observation](e), abs=1e-12)


EFFECTS = [
    "param x[4] ~ Beta(s, 2 * s)",
    "param x[4] ~ Gamma(s, 3)",
    "param x[4] in (1, inf) ~ Normal(2 * log(s), s)",
    "param x[14] ~ MvNormal(1..14, [[exp(-abs(i - j) / s) for i in 1..14] for j in 1..14])",
]


@pytest.mark.parametrize("seed", range(18))
def test_centring_is_a_change_of_variables(seed):
    rng = np.random.default_rng(seed)
    scripts = [recipe(rng).script for recipe in (large.logistic_groups, TANGLED[2])]
    scripts += [f"param s ~ Gamma(2, 1); {x}; observe 1 ~ Cauchy(sum(x), 1)" for x in EFFECTS]
    joint, _ = joint_of(scripts[seed % 6])
    funnels = Target(joint).funnels
    information = {v: rng.exponential(size=v.shape) * (seed > 5) for v in funnels}
    target = Target(joint, information, guesses={v: rng.normal(size=v.shape) for v in funnels})
    point, steps = rng.normal(size=(target.size, 1)), 1e-5 * np.eye(target.size)

    def flat(points):
        return np.vstack([x.reshape(v.size, -1) for v, x in target.values(points).items()])

    stretch = np.linalg.slogdet((flat(point + steps) - flat(point - steps)) / 2e-5)[1]
    expected = log_density(joint, target.values(point)) + stretch
    assert funnels
    assert target.constant + target.log_density(point) == pytest.approx(expected, abs=1e-6)
    assert target.points(target.values(point)) == pytest.approx(point)
