"""How often the truth lies within three reported errors, and whether ranks are uniform.

Run `python -m tests.trust.calibration` in the project's folder; it prints Markdown tables.
"""

import argparse
import time
from collections import Counter, defaultdict
from functools import cache

import numpy as np
from scipy import stats

from bayeslang.errors import Problem
from tests.trust import large, small, tangled
from tests.trust.trials import (
    KINDS,
    RECIPES,
    TANGLED,
    answered_by_auto,
    attempt,
    generate,
    questions,
    recipe_of,
)

# How many models each route gets: those with an oracle, and those compared with `auto`.
MODELS = {
    "auto": (720, 96),
    "quadrature": (240, 0),
    "importance": (600, 96),
    "hmc": (600, 96),
    "nuts": (280, 0),
    "smc": (240, 0),
    "gibbs": (192, 0),
    "metropolis": (192, 0),
    "rejection": (96, 0),
    "inverse": (96, 0),
}
_WALLS = {small.censored, small.population, tangled.selection}
_HIERARCHIES = {large.groups, large.random_walk, large.logistic_groups, large.tiny_groups}
_WIDE = {large.rotated, large.logistic_groups, large.tiny_groups}
# Models that a route refuses for their size, or takes many seconds over.
UNSUITED = {
    "quadrature": _WIDE | {small.population},
    "inverse": _WIDE | {small.population},
    "importance": {large.random_walk, large.tiny_groups, tangled.count_walk, tangled.factor},
    "hmc": _WALLS | {large.random_walk},
    "nuts": _WALLS | {large.random_walk, large.tiny_groups},
    "smc": _HIERARCHIES,
    "gibbs": _HIERARCHIES,
    "metropolis": _HIERARCHIES | {large.rotated},
    "rejection": _HIERARCHIES | {large.rotated, large.rates, large.regression, large.shares},
}
UNSUITED = {route: recipes | {large.angles} for route, recipes in UNSUITED.items()}
SAMPLED = "auto: sampled"


class Tally:
    def __init__(self):
        self.distances = defaultdict(lambda: defaultdict(list))  # by row, then kind of answer
        self.ranks = defaultdict(list)  # by route
        self.models, self.asked, self.refused = Counter(), Counter(), Counter()
        self.shortfalls = []

    def add(self, route, name, trial, has_oracle):
        self.models[route] += 1
        self.asked[route] += len(trial.answers) + len(trial.refusals)
        self.refused[route] += len(trial.refusals)
        self.ranks[route] += [] if trial.rank is None else [trial.rank]
        for message in {problem.message for _, problem in trial.refusals}:
            self.shortfalls.append(f"{name}, {route}: {message}")
        for answer in trial.answers:
            row = route if has_oracle else f"{route} against auto"
            if row == "auto":
                row = (
                    f"auto: {answer.method}"
                    if answer.method in ("exact", "quadrature")
                    else SAMPLED
                )
            self.distances[row][answer.question.kind] += list(answer.distances)
            if answer.distances.max() > 3:
                self.shortfalls.append(
                    f"{name}, {route}: {answer.question.text} is {answer.value.tolist()}, "
                    f"{answer.distances.max():.3g} errors from {answer.question.truth}"
                )

    def all_of(self, row):
        """Without regions of many pieces, whose number a sample does not settle."""
        return np.concatenate([x for kind, x in self.distances[row].items() if kind != "many"])


@cache
def _posed(seed, has_oracle):
    case = generate(seed, RECIPES if has_oracle else TANGLED)
    return case, list((questions if has_oracle else answered_by_auto)(case, seed))


@np.errstate(all="ignore")
def measure(route, seeds, tally, has_oracle=True):
    for seed in seeds:
        recipe = recipe_of(seed, RECIPES if has_oracle else TANGLED)
        if recipe in UNSUITED.get(route, ()):
            continue
        name = f"{recipe.__name__} {seed}"
        try:
            case, asked = _posed(seed, has_oracle)
        except (ArithmeticError, Problem) as failure:
            tally.shortfalls.append(f"{name} has no reference: {failure}")
            continue
        tally.add(route, name, attempt(case, asked, route, seed), has_oracle)
    return tally


def uniformity(ranks):
    """P-values for the ranks, and for their distances from the middle, which show the width."""
    return [stats.kstest(x, "uniform").pvalue for x in (ranks, np.abs(2 * np.array(ranks) - 1))]


def _table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def _share(distances):
    return f"{np.mean(np.array(distances) <= 3):.1%}" if len(distances) else ""


def report(tally):
    coverage = [
        [row, f"{len(tally.all_of(row)):,}", _share(tally.all_of(row))]
        + [_share(kinds.get(kind, [])) for kind in KINDS]
        for row, kinds in sorted(
            tally.distances.items(), key=lambda item: ("against" in item[0], item[0])
        )
    ]
    calibration = [
        [route, tally.models[route], f"{tally.refused[route] / tally.asked[route]:.1%}", len(ranks)]
        + [f"{p:.2f}" for p in uniformity(ranks)]
        for route, ranks in tally.ranks.items()
    ]
    return "\n".join(
        [
            _table(["Route", "Numbers", "All", *KINDS], coverage),
            _table(
                ["Route", "Models", "Questions refused", "Ranks", "p, position", "p, width"],
                calibration,
            ),
            *tally.shortfalls,
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routes", nargs="*", default=list(MODELS), help="all by default")
    parser.add_argument("--times", type=float, default=1, help="multiplies the number of models")
    parser.add_argument("--first", type=int, default=10_000, help="the first seed")
    options = parser.parse_args()
    tally = Tally()
    for route in options.routes:
        for count, has_oracle in zip(MODELS[route], (True, False), strict=True):
            measure(
                route,
                range(options.first, options.first + round(options.times * count)),
                tally,
                has_oracle,
            )
    print(report(tally), f"\n{time.process_time():.0f} seconds of processor time", sep="\n")
    raise SystemExit(any(np.mean(tally.all_of(row) <= 3) < 0.99 for row in tally.distances))


if __name__ == "__main__":
    main()
