"""Puts the same questions to a route and to the oracle."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from bayeslang.errors import Problem, Source
from bayeslang.runtime.interpreter import Interpreter
from tests.trust import large, small, tangled
from tests.trust.oracle import Axis, Continuous, Discrete, integrated

RECIPES = [
    *(small.one_parameter, small.location, small.location_and_scale, small.reference_priors),
    *(small.link, small.ratio, small.forecast, small.censored, small.truncated, small.endpoint),
    *(small.ordered, small.two_peaks, small.mixture, small.change_point, small.population),
    *(large.regression, large.groups, large.random_walk, large.rates, large.shares),
    *(large.rotated, large.logistic_groups, large.tiny_groups, small.one_parameter, large.rotated),
    *(small.vague_priors, large.wave, large.angles),
]
TANGLED = [
    tangled.generalised,
    tangled.robust,
    tangled.crossed,
    tangled.count_walk,
    tangled.factor,
    tangled.covariance,
    tangled.ordinal,
    tangled.extra_zeros,
    tangled.selection,
    tangled.proportions,
]
KINDS = (
    "mean",
    "sd",
    "probability",
    "tail",
    "quantile",
    "hpd",
    "evidence",
    "loo",
    "decision",
    "many",
)
ENDS = (0.01, 0.999)  # the quantiles between which an action is chosen
MOST_ROWS = 12  # for `loo`, whose oracle integrates once for each
ORACLE_ERROR = 1e-9  # as a share of the posterior's spread, of a probability, or in nats


class Question(NamedTuple):
    kind: str
    text: str
    truth: np.ndarray
    slack: float  # for the oracle's own error, and for rounding
    doubt: np.ndarray = 0.0  # the error of a truth that is only another route's answer


class Answer(NamedTuple):
    question: Question
    method: str
    value: np.ndarray
    error: np.ndarray

    @property
    def distances(self):
        """From the truth, in reported errors; one for each number."""
        truth = np.ravel(self.question.truth)
        if self.value.size != truth.size:
            return np.full(truth.size, np.inf)
        error = np.hypot(self.error.ravel(), np.ravel(self.question.doubt))
        gaps = np.abs(self.value.ravel() - truth) - self.question.slack
        return np.where(gaps <= 0, 0, np.fmin(gaps / error, np.inf))


class Trial(NamedTuple):
    answers: list[Answer]
    refusals: list[tuple[str, Problem]]
    rank: float | None  # the posterior probability below the value that made the data


def recipe_of(seed, recipes=RECIPES):
    return recipes[seed % len(recipes)]


def generate(seed, recipes=RECIPES):
    return recipe_of(seed, recipes)(np.random.default_rng(seed))


def questions(case, seed):
    rng, x = np.random.default_rng([seed, 1]), case.quantity
    relative = ORACLE_ERROR + 8 * case.rounding
    if isinstance(case.axis, Axis):
        truth = _continuous(case, case.log_density)
        spread = truth.quantile(0.9) - truth.quantile(0.1)
    else:
        truth, spread = Discrete(case.log_density, case.axis), 1
    slack = relative * spread * case.scale + 4 * np.spacing(abs(case.shift))

    def placed(value):
        return np.asarray(case.shift + case.scale * value).tolist()

    if truth.has_moments:
        yield Question("mean", f"E({x})", placed(truth.mean), slack)
        yield Question("sd", f"sd({x})", case.scale * truth.sd, slack)
    if isinstance(truth, Discrete):
        cut = np.floor(truth.mean)
        yield Question(
            "probability", f"P({x} <= {cut})", truth.mass[truth.values <= cut].sum(), relative
        )
    else:
        p, q, level = (
            rng.uniform(0.1, 0.9),
            rng.choice([0.025, 0.25, 0.5, 0.9, 0.975]),
            rng.choice([0.8, 0.9, 0.95]),
        )
        rare, chance_slack = rng.choice([1e-2, 1e-3, 1e-4]), slack / (spread * case.scale)
        side, below = ("<", rare) if rng.random() < 0.5 else (">", 1 - rare)
        yield Question("probability", f"P({x} <= {placed(truth.quantile(p))!r})", p, chance_slack)
        yield Question(
            "tail", f"P({x} {side} {placed(truth.quantile(below))!r})", rare, chance_slack
        )
        yield Question("quantile", f"quantile({x}, {q})", placed(truth.quantile(q)), slack)
        region = placed(truth.hpd(level))
        kind = "hpd" if len(region) <= 2 else "many"
        yield Question(kind, f"hpd({x}, {level}).intervals", region, 10 * slack)
        if truth.has_moments and rng.random() < 0.3:
            odds, limits = rng.choice([1, 3, 19]), placed(np.array([*map(truth.quantile, ENDS)]))
            loss = f"max({odds} * ({x} - act), act - ({x}))"
            decision = f"(decide act in {tuple(limits)} loss {loss}).action"
            yield Question("decision", decision, placed(truth.quantile(odds / (odds + 1))), slack)
    if case.log_units is not None:
        evidence = truth.log_evidence + case.log_units
        yield Question("evidence", "log_evidence()", evidence, 10 * relative)
    if case.row_logs and (rest := _without_each_row(case)):
        elpd = len(rest) * truth.log_evidence - sum(rest)
        yield Question("loo", "loo().elpd", elpd, 100 * relative)


def _continuous(case, density):
    return Continuous(
        integrated(density, case.axis, case.other) if case.other else density, case.axis
    )


def _without_each_row(case):
    """The log evidences; none if there are too many."""
    typical = [np.array([axis.typical]) for axis in (case.axis, case.other) if axis]
    count = case.row_logs(*typical).shape[-1]

    def without(i):
        return lambda *at: case.log_density(*at) - case.row_logs(*at)[..., i]

    return [_continuous(case, without(i)).log_evidence for i in range(count * (count <= MOST_ROWS))]


def answered_by_auto(case, seed):
    """Questions whose truth is the answer of `auto`, from random numbers of its own."""
    interpreter, x = start(case.script, seed + 1_000_000), case.quantity
    for kind, text in [
        ("mean", f"E({x})"),
        ("sd", f"sd({x})"),
        ("probability", f"P({x} < {case.drawn!r})"),
        ("quantile", f"quantile({x}, 0.9)"),
        ("hpd", f"hpd({x}, 0.9).intervals"),
        ("evidence", "log_evidence()"),
    ]:
        found = ask(interpreter, text).value
        yield Question(
            kind, text, found.value, ORACLE_ERROR, 0 if found.error is None else found.error
        )


def start(script, seed=0):
    interpreter = Interpreter(seed)
    list(interpreter.run(Source("model.bayes", script), Path()))
    return interpreter


def ask(interpreter, text):
    (output,) = interpreter.run(Source("question.bayes", text), Path())
    return output


def attempt(case, asked, route, seed):
    interpreter = start(f"{case.script}\nuse {route}", seed)
    answers, refusals = [], []
    for question in asked:
        try:
            output = ask(interpreter, question.text)
        except Problem as problem:
            refusals.append((question.text, problem))
            if len(refusals) == 2 and not answers:  # the fit itself is refused
                return Trial([], [(each.text, problem) for each in asked], None)
            continue
        value, error = output.value.value, output.value.error
        error = np.broadcast_to(0.0 if error is None else error, value.shape)
        answers.append(Answer(question, output.method.name.split()[0], value, error))
    return Trial(answers, refusals, _rank(case, interpreter, seed))


def _rank(case, interpreter, seed):
    """Uniform on (0, 1) if the posterior is right. A tie is broken at random."""
    if case.drawn is None:
        return None
    value = float(case.shift + case.scale * case.drawn)
    signs = ["<"] if isinstance(case.axis, Axis) else ["<", "<="]
    try:
        ends = [
            ask(interpreter, f"P({case.quantity} {sign} {value!r})").value.value for sign in signs
        ]
    except Problem:
        return None
    return float(ends[0] + np.random.default_rng([seed, 2]).random() * (ends[-1] - ends[0]))
