"""Scripts for the syntax tests, and a view of a tree without its spans."""

import random

from bayeslang.errors import Source, Span
from bayeslang.syntax import parse

TOUR = """\
# Every construct, once.
import timeseries
import "shared.bayes"
data d = read("trial.csv", sep = ";")  # one row a patient
let θ = 12.5%                          # a share

param a, b[3] in (0, inf) ~ Gamma(2, rate = .5)
param z[d.site, 2] ~ MvNormal([0, 0], eye(2))
param x = impute(d.dose) ~ Normal(0, 1)
param k in {-1, 0.5, "a"}
prior b[2..3] ~ Normal(b[1..2], 1e-3)
predict next[4] ~ Poisson(a)
observe d.test ~ Bernoulli(logit = d.X[:, 1] @ b)
observe 0 < a <= 2 and not k in [0, 1) or k not in 1..3
factor -a ^ -2
observe [i * j for i in 1..2 for j in 1..i if j > 0] ~ Poisson(a) weights d.weights
regress(test ~ -1 + a * b:C(c) + (a + "b c") ^ 2 + s(d.x, k = 5) + (0 + a || plot / g), zero ~ 1, d)
for i in 1..len(d.y) {
  if i > 1 {
    observe d.y[i] ~ Normal(a, 1)
  } else if true { assert i == 1; i } else {}
}
fn clip(v, at = 0) {
  let low = v < at
  if low
    then at
    else v
}
logdensity Decay(t in [0, inf) | rate) = log(rate) -
  rate * t
model trend(order) { param c[order] ~ flat }
let loss = {
  go: 10 * a
  "stay put": missing,
  -1: inf
}
use metropolis(proposal = fn(at) = Normal(at, 1))
scan(fn(s, v) {
  let w = v / 2
  s + w
}, 0, [i ^ 2 for i in 1..5 if i != 3])
kl(posterior a given k == 1, prior a)
hpd (a + 1) / 2 at 90%
hpd(a, 90%).intervals
test a < 1 against a > 2 at 95% loss [1, 4]
decide q[2] in (0, 1) given next utility -sum(q)
plot posterior a with {x: "a", level: 90%} to "a.png"
explain
posterior
"""


def statements(text):
    return parse(Source("script", text))


def shape(node):
    """A tree as nested text and lists, equal for scripts that mean the same."""
    if isinstance(node, tuple):
        return [type(node).__name__, *(shape(part) for part in node if not isinstance(part, Span))]
    return repr(node)


def meaning(text):
    return shape(statements(text))


def mutations(seed, count):
    """Stretches of the tour with a few pieces dropped, doubled or replaced."""
    chance = random.Random(seed)
    lines = TOUR.splitlines(keepends=True)
    pieces = TOUR.split() + list("()[]{},;:.\n\n\n \t\r\"'#%|=<-+\\$é²≤\0\u0304\ufeff\ud800")
    for _ in range(count):
        first = chance.randrange(len(lines))
        text = "".join(lines[first : first + chance.randint(1, 6)])
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(text) + 1)
            piece = chance.choice(["", " ", "\n", " # note\n", chance.choice(pieces)])
            text = text[:start] + piece + text[start + chance.choice([0, 0, 1, 4]) :]
        yield text
