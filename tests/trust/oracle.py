"""The true answers about one quantity, from a density written with SciPy and none of the engine."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev
from scipy import special
from scipy.interpolate import PPoly
from scipy.optimize import brentq

_ORDER = 14
_NODES, _WEIGHTS = special.roots_legendre(_ORDER)
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1))
_TO_POWERS = np.array(
    [
        np.pad(Chebyshev.basis(k, [0, 1]).convert(kind=Polynomial).coef, (0, _ORDER - 1 - k))
        for k in range(_ORDER)
    ]
)
_NEGLIGIBLE = 50  # nats below the peak
_WIDTH = 0.2


class Axis(NamedTuple):
    """A range, reached from a coordinate t that is finest near a typical value."""

    typical: float
    low: float = -np.inf
    high: float = np.inf

    def place(self, t):
        """The values, and the log of their slope in t."""
        u, log_slope = _WIDTH * np.sinh(t), np.log(_WIDTH * np.cosh(t))
        if self.low == -np.inf:
            return self.typical + u, log_slope
        if self.high == np.inf:
            return self.low + np.exp(u), log_slope + u
        span = self.high - self.low
        log_slope = log_slope + np.log(span) + special.log_expit(u) + special.log_expit(-u)
        return self.low + span * special.expit(u), log_slope

    def scan(self):
        reach = 1e7 if self.low == -np.inf else 60 if self.high == np.inf else 34
        return np.linspace(-1, 1, 61) * np.arcsinh(reach / _WIDTH)


def _occupied(t, log):
    held = np.flatnonzero(log > np.max(log) - _NEGLIGIBLE)
    return t[max(held[0] - 1, 0)], t[min(held[-1] + 1, len(t) - 1)]


def integrated(log_joint, axis, other):
    """The log density of x, with the second argument integrated out by the trapezoid rule."""

    def table(x, t):
        y, log_dy = other.place(t)
        return np.nan_to_num(log_joint(x[:, None], y[None]) + log_dy, nan=-np.inf, neginf=-np.inf)

    def scanned(outer, inner):
        x, log_dx = axis.place(outer)
        return table(x, inner) + log_dx[:, None]

    fine = np.linspace(*other.scan()[[0, -1]], 241)  # a ridge may pass between coarser points
    outer = np.linspace(*_occupied(axis.scan(), scanned(axis.scan(), fine).max(1)), 41)
    ends = _occupied(fine, scanned(outer, fine).max(0))
    for count in (81, 161, 321, 641, 1281, 2561, 5121):
        t, step = np.linspace(*ends, count, retstep=True)
        log = scanned(outer, t)
        mass = np.exp(log - log.max())
        if np.abs(mass.sum(1) - 2 * mass[:, ::2].sum(1)).sum() < 1e-8 * mass.sum():
            return lambda x: special.logsumexp(table(x, t), 1) + np.log(step)  # noqa: B023
    raise ArithmeticError("the oracle's inner integral did not settle")


class Continuous:
    """Polynomial pieces, halved until their last coefficients vanish."""

    def __init__(self, log_density, axis):
        self.axis = axis
        x, log_dx = axis.place(axis.scan())
        scanned = np.nan_to_num(log_density(x) + log_dx, nan=-np.inf, neginf=-np.inf)
        edges = np.linspace(*_occupied(axis.scan(), scanned), 13)
        starts, widths, done, top = edges[:-1], np.diff(edges), [], None
        while len(starts):
            t = starts[:, None] + widths[:, None] * (_NODES + 1) / 2
            x, log_dx = axis.place(t)
            log = np.nan_to_num(log_density(x.ravel()).reshape(t.shape), nan=-1e4, neginf=-1e4)
            top = (log + log_dx).max() if top is None else top
            mass = np.exp(log + log_dx - top)
            rough = np.abs(mass @ _TO_CHEBYSHEV[-2:].T).sum(1) * widths > 1e-11
            done += zip(*[a[~rough] for a in (starts, widths, t, mass, log)], strict=True)
            starts = np.append(starts[rough], starts[rough] + widths[rough] / 2)
            widths = np.tile(widths[rough] / 2, 2)
            if len(starts) > 500:
                raise ArithmeticError("the oracle's outer integral did not settle")
        starts, widths, t, mass, log = map(np.array, zip(*sorted(done), strict=True))

        def pieces(values):
            powers = values @ _TO_CHEBYSHEV.T @ _TO_POWERS / widths[:, None] ** np.arange(_ORDER)
            return PPoly(powers.T[::-1], np.append(starts, edges[-1]))

        weights = (mass * _WEIGHTS * widths[:, None] / 2).ravel()
        self.log_evidence = top + np.log(weights.sum())
        self._below, self._log = pieces(mass / weights.sum()).antiderivative(), pieces(log)
        self._t, self._heights = t.ravel(), log.ravel()
        x, weights = axis.place(self._t)[0], weights / weights.sum()
        self.mean = weights @ x
        squares = weights * (x - self.mean) ** 2
        self.sd = np.sqrt(squares.sum())
        self.has_moments = squares[[0, -1]].sum() < 1e-13 * squares.sum()

    def quantile(self, q):
        t = brentq(lambda t: self._below(t) - q, *self._t[[0, -1]], xtol=1e-14)
        return self.axis.place(t)[0]

    def _above(self, height):
        """The stretches of t where the log density exceeds a height."""
        t, crossings = self._t, []
        for i in np.flatnonzero(np.diff(self._heights > height, prepend=False, append=False)):
            if i in (0, len(t)):
                crossings.append(t[min(i, len(t) - 1)])
            else:
                crossings.append(brentq(lambda t: self._log(t) - height, t[i - 1], t[i]))
        return np.reshape(crossings, (-1, 2))

    def hpd(self, level):
        top = self._heights.max()
        height = brentq(
            lambda h: np.diff(self._below(self._above(h))).sum() - level, top - 70, top + 1e-9
        )
        spans = self._above(height)
        ends = np.where(spans == self._t[0], self.axis.low, self.axis.place(spans)[0])
        return np.where(spans == self._t[-1], self.axis.high, ends)


class Discrete:
    has_moments = True

    def __init__(self, log_mass, values):
        self.values, self.log_evidence = values, special.logsumexp(log_mass(values))
        self.mass = special.softmax(log_mass(values))
        self.mean = self.mass @ values
        self.sd = np.sqrt(self.mass @ (values - self.mean) ** 2)
