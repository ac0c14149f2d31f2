"""How much a set of draws is worth. Chains have the shape (quantities, chains, draws)."""

import math

import numpy as np

from bayeslang.graph import Array

SUPERCHAINS = 4  # groups of chains that share their start
_TAIL = 1.645  # the Normal score beyond which a twentieth of the draws lie
_IN_CACHE = 100_000  # draws that are worked on at a time
SD_LEVELS = (0.16, 0.5, 0.84)  # of a Normal's mean, and of one sd either side of it
_CANDIDATES = 30  # values of the Pareto's parameter that its estimate averages over
_PRIOR_SHAPE, _PRIOR_DRAWS = 0.5, 10  # steady the k of a short tail (Vehtari et al. 2024)
SHORTEST = 8  # draws of a chain with diagnostics: each half needs two pairs of lags
HEAVY_TAIL = 0.7  # Pareto k, past which no feasible number of weighted draws is reliable


def effective_size(chains: Array) -> Array:
    """With Geyer's initial monotone sequence, over split chains (Vehtari et al. 2021)."""
    half = chains.shape[-1] // 2
    x = chains[..., : 2 * half].reshape(len(chains), -1, half)
    x = x - x[:, :1, :1]  # so that a constant has no variance from rounding
    means = x.mean(-1, keepdims=True)
    spectrum = np.fft.rfft(x - means, 1 << (2 * half - 1).bit_length())
    covariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(1))[:, :half] / half
    pooled = covariance[:, :1] + means.var(1, ddof=1)
    rho = 1 - (covariance[:, :1] * half / (half - 1) - covariance) / pooled
    rho[:, 0] = 1
    pairs = rho[:, : half // 2 * 2].reshape(len(x), -1, 2).sum(-1)
    time = 2 * np.minimum.accumulate(pairs, axis=1).clip(0).sum(1) - 1
    count = x.shape[1] * half
    return np.where(pooled[:, 0] > 0, count / np.maximum(time, 1 / math.log10(count)), count)


def autocorrelation(chains: Array) -> Array:
    """Of one quantity at each lag, within its chains; 1 throughout if they never moved."""
    length = chains.shape[-1]
    spectrum = np.fft.rfft(chains - chains.mean(-1, keepdims=True), 2 * length)
    covariance = np.fft.irfft(np.square(np.abs(spectrum)).mean(0))[:length]
    return covariance / covariance[0] if np.ptp(chains, axis=-1).any() else np.ones(length)


def _scores(count: int) -> Array:
    """Normal scores of the ranks (Blom 1958), by Tukey's lambda approximation, which is ample."""
    p = (np.arange(count) + 0.625) / (count + 0.25)
    return (4.91 * (p**0.14 - (1 - p) ** 0.14)).astype(np.float32)


def ranked(chains: Array) -> Array:
    """Each draw's Normal score; equal draws share one."""
    flat = chains.reshape(len(chains), -1)
    count = flat.shape[1]
    order = (np.argsort(flat, axis=1) + count * np.arange(len(flat))[:, None]).ravel()
    ordered = flat.take(order)
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    is_new[::count] = True
    firsts = np.flatnonzero(is_new)
    ties = np.diff(firsts, append=flat.size)
    scores = np.empty(flat.size, np.float32)
    scores[order] = np.tile(_scores(count), len(flat))[firsts + (ties - 1) // 2].repeat(ties)
    return scores.reshape(chains.shape)


def nested_rhat(scores: Array) -> Array:
    """Of superchains that each share a start and lie one after another (Margossian et al. 2024)."""
    flat = (scores - scores[:, :1, :1]).reshape(len(scores), -1)
    groups = flat[:, flat.shape[1] % SUPERCHAINS :].reshape(len(scores), SUPERCHAINS, -1)
    return np.sqrt(1 + np.nan_to_num(groups.mean(-1).var(-1, ddof=1) / groups.var(-1).mean(-1)))


def convergence(chains: Array, tails: bool = True) -> tuple[Array, Array, Array]:
    """The bulk and tail effective sizes of each quantity, and its nested R-hat, also folded."""
    found = []
    for part in _in_parts(chains):
        scores = ranked(part)
        bulk = effective_size(scores)
        edges = [scores < -_TAIL, scores > _TAIL] if tails else []
        tail = np.min([effective_size(edge.astype(np.float32)) for edge in edges] or [bulk], 0)
        found.append((bulk, tail, np.fmax(nested_rhat(scores), nested_rhat(np.abs(scores)))))
    bulk, tail, rhat = (np.concatenate(column).astype(float) for column in zip(*found, strict=True))
    return bulk, tail, rhat


def spread_error(chains: Array) -> Array:
    """The relative error of each quantity's sd. Ranks do not show one chain's trip into a tail."""
    parts = (np.square(x - x.mean((1, 2), keepdims=True)).mean(2) for x in _in_parts(chains))
    squares = np.concatenate(list(parts))
    return np.nan_to_num(squares.std(1) / squares.mean(1) / (2 * np.sqrt(squares.shape[1])))


def _in_parts(chains: Array) -> list[Array]:
    return np.array_split(chains, min(-(-chains.size // _IN_CACHE), len(chains)))


def kish_ess(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum())


def tail_size(count: int) -> int:
    """How many of the largest values a Pareto is fitted to (Vehtari et al. 2024)."""
    return int(min(count / 5, 3 * math.sqrt(count)))


def pareto_tail(values: Array) -> tuple[Array, Array]:
    """The shape k and the scale of a generalised Pareto fitted to the largest values of each row.

    The estimator is Zhang and Stephens's (2009). Moments of order 1 / k and above do not exist.
    """
    count = values.shape[-1]
    size = tail_size(count)
    top = np.sort(np.partition(values, count - size - 1, axis=-1)[..., -size - 1 :], axis=-1)
    excess = top[..., 1:] - top[..., :1]
    grid = 1 - np.sqrt(_CANDIDATES / (np.arange(_CANDIDATES) + 0.5))
    theta = 1 / excess[..., -1:] + grid / (3 * excess[..., size // 4, None])
    shapes = np.log1p(-theta[..., None] * excess[..., None, :]).mean(-1)
    fit = size * (np.log(-theta / shapes) - shapes - 1)
    belief = np.exp(fit - fit.max(-1, keepdims=True))
    best = (theta * belief).sum(-1) / belief.sum(-1)
    shape = np.log1p(-best[..., None] * excess).mean(-1)
    steadied = (size * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (size + _PRIOR_DRAWS)
    return np.nan_to_num(steadied, nan=0.0), -shape / best
