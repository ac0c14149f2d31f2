"""Models that are wide rather than long, from their first statement to the summary.

Each simulates its own data, and runs once in a new process, whose peak is shown.
"""

from measuring import against, answered, duration, megabytes
from scale import in_new_process

from bayeslang import Session

HEADER = ("Model", "Method", "Time", "Target", "Peak", "Target")
_DESIGN = """
data X = sample(Normal(rep(0, 1000), 1), 2000)
data signal = X @ sample(Normal(0, 0.05), 1000)
param a ~ Normal(0, 5)
param b[1000] ~ Normal(0, 0.1)
"""
_LINEAR = "param s ~ HalfNormal(2); observe sample(Normal(signal, 1)) ~ Normal(a + X @ b, s)"
_LOGISTIC = "observe sample(Bernoulli(logit = signal)) ~ Bernoulli(logit = a + X @ b)"
_KERNEL = """
data x = sort(sample(Uniform(0, 10), 500))
data y = sample(Normal(sin(x), 0.3))
param length ~ InvGamma(5, 5)
param size, noise ~ HalfNormal(1)
let K = squared_exponential(x, length, size)
"""
_MARGINAL = "observe y ~ MvNormal(0 * x, K + noise ^ 2 * eye(500))"
_CURVE = "param f[500] ~ MvNormal(0 * x, K); observe y ~ Normal(f, noise)"
_SHARES = """
data counts = mod(1..10000, 7)
param p ~ Dirichlet(rep(1, 10000))
observe counts ~ Multinomial(sum(counts), p)
"""
_CASES = (  # with the targets, in seconds and bytes
    ("linear regression, 2,000 rows by 1,000 columns", _DESIGN + _LINEAR, 2, None),
    ("logistic regression, likewise", _DESIGN + _LOGISTIC, None, None),
    ("Gaussian process on 500 points", _KERNEL + _MARGINAL, 3, None),
    ("the same, with the curve summarised", _KERNEL + _CURVE, None, None),
    ("Dirichlet of 10,000", _SHARES, None, 150e6),
)


def rows():
    for name, model, most_time, most_memory in _CASES:
        seconds, method, peak = in_new_process(_summarised, model)
        time = against(seconds, most_time) if most_time else (duration(seconds), "")
        memory = against(peak, most_memory, megabytes) if most_memory else (megabytes(peak), "")
        yield name, method, *time, *memory


def _summarised(model):
    return answered(Session(), f"{model}\nposterior")
