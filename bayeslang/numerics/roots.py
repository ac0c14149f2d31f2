"""Many one-dimensional searches in lockstep."""

from collections.abc import Callable

import numpy as np

from bayeslang.graph import Array

EPSILON = float(np.finfo(float).eps)
TINY = 1e-300  # keeps a divisor from zero, and is lost beside any other number


def find_roots(f: Callable[[Array], Array], low: Array, high: Array, close: Array = 0.0) -> Array:
    """A sign change of f in each bracket, by Chandrupatla's method (1997).

    `close` is an absolute tolerance. Without a sign change, the end with the smaller |f| is given.
    A bracket that is done repeats its last point, so that a costly f can pass over it.
    """
    ends: Array = np.broadcast_arrays(np.asarray(low, float), np.asarray(high, float))
    a, b = ends
    fa, fb = f(a), f(b)
    done = np.sign(fa) * np.sign(fb) >= 0
    best: Array = np.where(np.abs(fa) <= np.abs(fb), a, b)
    share: Array = np.full(best.shape, 0.5)
    for _ in range(200):
        if done.all():
            break
        x: Array = np.where(done, a, a + share * (b - a))
        fx = f(x)
        same = np.sign(fx) == np.sign(fa)
        c: Array = np.where(same, a, b)
        fc: Array = np.where(same, fa, fb)
        b, fb = np.where(same, b, a), np.where(same, fb, fa)
        a, fa = x, fx
        best = np.where(done, best, np.where(np.abs(fa) <= np.abs(fb), a, b))
        least = (2 * EPSILON * np.abs(best) + close + TINY) / np.abs(b - a)
        done = done | ~(least < 0.5) | (fa == 0)
        xi, phi = (a - b) / (c - b), (fa - fb) / (fc - fb)
        guess = fa / (fb - fc) * (fc / (fb - fa) - (c - a) / (b - a) * fb / (fc - fa))
        share = np.where((phi**2 < xi) & ((1 - phi) ** 2 < 1 - xi), guess, 0.5)
        share = np.clip(share, least, 1 - least)
    return best


def find_maxima(f: Callable[[Array], Array], low: Array, high: Array, rounds: int = 9) -> Array:
    """A maximum in each bracket. f takes and gives arrays of shape (points, brackets)."""
    a, b = np.atleast_1d(low).astype(float), np.atleast_1d(high).astype(float)
    shares, each = np.linspace(0, 1, 17)[:, None], np.arange(len(a))
    best = a
    for _ in range(rounds):
        x = a + shares * (b - a)
        x[-1] = b
        top = np.argmax(np.nan_to_num(f(x), nan=-np.inf, posinf=np.inf, neginf=-np.inf), axis=0)
        a, best, b = (x[np.clip(top + shift, 0, 16), each] for shift in (-1, 0, 1))
    return best


def fit_parabolas(f: Callable[[Array], Array], centre: Array, scale: Array) -> tuple[Array, Array]:
    """The peak and the width of each exp(f), by successive parabolic interpolation.

    The guesses must be within a few scales; where f is not concave they are kept.
    """
    reach = 4 * scale
    for _ in range(3):
        behind, here, ahead = f(centre - scale), f(centre), f(centre + scale)
        drop = 2 * here - behind - ahead
        is_concave = (drop > 0) & (drop < np.inf)
        move = np.clip(scale * (ahead - behind) / (2 * drop), -reach, reach)
        centre = np.where(is_concave, centre + move, centre)
        scale = np.where(is_concave, np.minimum(scale / np.sqrt(drop), reach), scale)
    return centre, scale


def first_whole(holds: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The least whole number in low..high from which on a condition holds."""
    below, above = np.broadcast_arrays(np.asarray(low, float) - 1, np.asarray(high, float))
    for _ in range(1200):
        if not (above - below > np.maximum(1, EPSILON * np.nan_to_num(np.abs(above)))).any():
            break
        reach = np.where(np.isfinite(below), below + 1 + np.abs(below), above - 1 - np.abs(above))
        middle = np.where(np.isfinite(above - below), np.ceil((below + above) / 2), reach)
        middle = np.nan_to_num(middle)
        met = holds(middle) | (middle >= above)
        below, above = np.where(met, below, middle), np.where(met, middle, above)
    return above
