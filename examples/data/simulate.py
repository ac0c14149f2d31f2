"""Simulates the CSV files that the examples read: `python simulate.py [FOLDER]`."""

import csv
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.integrate import solve_ivp
from scipy.signal import lfilter
from scipy.special import expit

SEED = 2718
Table = dict[str, Any]


def series(rng: Generator) -> Table:
    """y[n] = 1.5 y[n-1] - 0.5 y[n-2] + e, with standard Normal e."""
    return {"y": lfilter([1], [1, -1.5, 0.5], rng.normal(size=200)).round(3)}


def checkout(rng: Generator) -> Table:
    """Two weeks of a shop's traffic; 4.0% buy on the old page and 4.8% on the new."""
    page = np.tile(["old", "new"], 14)
    visitors = rng.poisson(600, 28)
    orders = rng.binomial(visitors, np.where(page == "old", 0.04, 0.048))
    day = np.repeat(np.arange(1, 15), 2)
    return {"day": day, "page": page, "visitors": visitors, "orders": orders}


def clinics(rng: Generator) -> Table:
    """Log odds of attending: 0.3, 0.8 more with a reminder, and a clinic effect with sd 0.7."""
    clinic = np.repeat(np.arange(10), [8, 14, 22, 30, 36, 42, 50, 56, 66, 76])
    reminded = rng.integers(0, 2, len(clinic))
    attended = rng.binomial(1, expit(0.3 + 0.8 * reminded + rng.normal(0, 0.7, 10)[clinic]))
    names = np.array(list("ABCDEFGHIJ"))
    return {"clinic": names[clinic], "reminded": reminded, "attended": attended}


def pumps(rng: Generator) -> Table:
    """Weibull lives of shape 2 and scale 30 months, 1.5 times longer with a ceramic seal."""
    seal = np.repeat(["rubber", "ceramic"], 50)
    life = np.where(seal == "ceramic", 45, 30) * rng.weibull(2, 100)
    watched = rng.uniform(24, 48, 100)
    months = np.minimum(life, watched).round(1)
    return {"seal": seal, "months": months, "failed": (life <= watched).astype(int)}


def trials(rng: Generator) -> Table:
    """Trials whose true effects are Normal(-4, 2), each estimated with a known error."""
    se = rng.uniform(0.8, 2.8, 12).round(2)
    effect = rng.normal(rng.normal(-4, 2, 12), se).round(2)
    return {"trial": np.arange(1, 13), "effect": effect, "se": se}


def demand(rng: Generator) -> Table:
    """Two years of weeks around 500 litres, with the coefficient 0.7 and noise of sd 30."""
    litres = 500 + lfilter([1], [1, -0.7], rng.normal(0, 30, 104))
    return {"week": np.arange(1, 105), "litres": litres.round().astype(int)}


def growth(rng: Generator) -> Table:
    """Heights in cm, with a spurt around the age of 13. Their sd grows by 6% a year, from 3."""
    age = rng.uniform(2, 18, 300).round(1)
    usual = 75 + 7.5 * age - 0.17 * age**2 + 22 * expit(age - 13)
    return {"age": age, "height": rng.normal(usual, 3 * np.exp(0.06 * (age - 2))).round(1)}


def census(rng: Generator) -> Table:
    """The adults of twelve regions by age, and the share of each cell that favours a tram line."""
    rng = np.random.default_rng(SEED)  # the same population for the poll
    region, age = np.repeat(np.arange(1, 13), 3), np.tile(["young", "middle", "old"], 12)
    share = expit(np.tile([0.9, 0, -0.8], 12) + rng.normal(0, 0.4, 12)[region - 1])
    adults = np.repeat(rng.integers(5, 60, 12), 3) * np.tile([300, 400, 300], 12)
    return {"region": region, "age": age, "adults": adults, "true_share": share.round(3)}


def poll(rng: Generator) -> Table:
    """900 of those adults. The old answer five times as readily as the young; region 12 never."""
    cells = census(rng)
    reach = cells["adults"] * np.tile([1, 2, 5], 12) * (cells["region"] < 12)
    at = rng.choice(36, 900, p=reach / reach.sum())
    favours = rng.binomial(1, cells["true_share"][at])
    return {"region": cells["region"][at], "age": cells["age"][at], "favours": favours}


def districts(rng: Generator) -> Table:
    """A 12 by 12 map, row by row. The log relative risk has a smooth rise to the north-east, and
    noise of sd 0.15."""
    north, east = np.divmod(np.arange(144), 12)
    hill = 0.9 * np.exp(-((north - 9) ** 2 + (east - 8) ** 2) / 18)
    risk = np.exp(hill - 0.3 + rng.normal(0, 0.15, 144))
    expected = rng.gamma(3, 3, 144).round(1) + 1
    table = {"district": np.arange(1, 145), "east": east + 1, "north": north + 1}
    return table | {"expected": expected.round(1), "cases": rng.poisson(expected * risk)}


def borders(_: Generator) -> Table:
    """The pairs of those districts that share a side."""
    grid = np.arange(1, 145).reshape(12, 12)
    return {"one": np.append(grid[:, :-1], grid[:-1]), "other": np.append(grid[:, 1:], grid[1:])}


def visitors(rng: Generator) -> Table:
    """Eight years of months. The log has a level that walks with sd 0.02, a yearly wave of height
    0.3, and noise of sd 0.04."""
    month = np.arange(1, 97)
    level = 8 + np.cumsum(rng.normal(0, 0.02, 96))
    log = level - 0.3 * np.cos(month * np.pi / 6) + rng.normal(0, 0.04, 96)
    return {"month": month, "visitors": np.exp(log).round().astype(int)}


def doses(rng: Generator) -> Table:
    """Blood levels in mg/l, with 8% noise, under 300 mg infused over an hour at 0, 12 and 24 hours.
    The volume is 20 l; at most 25 mg are cleared an hour, and half that at 6 mg/l."""
    rng = np.random.default_rng(SEED)  # the same data wherever it stands in the list

    def slope(t: float, level: Any) -> Any:
        return (300 * (t % 12 < 1 and t < 36) - 25 * level / (6 + level)) / 20

    hours = np.array([1, 3, 6, 9, 12, 13, 18, 24, 25, 30, 36, 42, 48, 54])
    (level,) = solve_ivp(slope, (0, 54), [0], t_eval=hours, rtol=1e-9, max_step=0.1).y
    return {"hour": hours, "level": (level * rng.lognormal(0, 0.08, len(hours))).round(2)}


TABLES: list[Callable[[Generator], Table]] = [
    series,
    checkout,
    clinics,
    pumps,
    trials,
    demand,
    growth,
    census,
    poll,
    districts,
    borders,
    visitors,
    doses,
]


def write_all(folder: Path) -> None:
    for number, simulate in enumerate(TABLES):
        table = simulate(np.random.default_rng([SEED, number]))
        with (folder / f"{simulate.__name__}.csv").open("w", newline="") as file:
            rows = zip(*table.values(), strict=True)
            csv.writer(file, lineterminator="\n").writerows([table.keys(), *rows])


if __name__ == "__main__":
    write_all(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
