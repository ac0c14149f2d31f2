"""BayesLang against CmdStan and JAGS, from a data file to the posterior, in processor seconds.

BayesLang's time is the median of three whole processes. A peer runs four chains, and its time is
their warm-up plus their sampling scaled to a least bulk ESS of 1000 over a few main parameters.
Stan's compilation is not counted. Gap is the largest difference between the two tools' means of
those parameters, in standard errors of that difference.
"""

import json
import logging
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import simulated
from measuring import against, children_time, duration, timed, typical
from samplers import DRAWS, Jags, Stan

HEADER = ("Model", "Rows", "BayesLang", "Peer", "Time", "Lead", "Compiling", "ESS", "Gap", "Limit")
_TARGET_ESS = 1000
_LEAST_ESS = 200  # a smaller estimate is too rough to scale by, so the chains are run longer
_MOST_DRAWS = 64_000  # a chain; ends the race of a peer that does not mix
_GAP = 4  # chance alone exceeds this about once in 500 runs of the whole table

_EFFECTS = ("mu", "slope", "tau", "effect[1]")
_CASES = (  # each has its data, its statements, its rows and the parameters that are compared
    (
        "logistic regression",
        simulated.logistic,
        simulated.LOGISTIC,
        2000,
        ("intercept", "coef[1]", "coef[5]", "coef[10]"),
    ),
    ("Gaussian, 200 groups", simulated.grouped, simulated.GROUPED, 2000, (*_EFFECTS, "sigma")),
    ("logistic, 20 groups", simulated.grouped_logistic, simulated.GROUPED_LOGISTIC, 1000, _EFFECTS),
    ("Poisson walk", simulated.count_walk, simulated.COUNT_WALK, 200, ("step", "level[100]")),
)


def rows():
    peers = _installed()
    for model, simulate, statements, size, names in _CASES if peers else ():
        data = {name: _whole_if_possible(array) for name, array in simulate(size).items()}
        sizes = dict(zip(("rows", "columns"), data.get("X", data["y"]).shape, strict=False))
        with TemporaryDirectory() as folder:
            ours, summary = _bayeslang(statements, data, folder)
            for peer in peers:
                sampler = peer(simulate.__name__, folder)
                seconds, ess, draws = _race(sampler, data | sizes, names)
                gap = max(_gap(summary[name], draws[name]) for name in names)
                yield (
                    model,
                    f"{size:,}",
                    duration(ours),
                    peer.NAME,
                    duration(seconds),
                    f"{seconds / ours:.1f}x",
                    duration(sampler.compiling) if sampler.compiling else "",
                    f"{ess:,.0f}",
                    *against(gap, _GAP, "{:.1f}".format),
                )


def _installed():
    """The peers that can run. Says how to install the others."""
    if not (find_spec("arviz") and find_spec("cmdstanpy")):
        print('The peers are skipped: `pip install -e ".[benchmarks]"`.', file=sys.stderr)
        return []
    logging.disable(logging.WARNING)  # CmdStanPy reports every chain and rejected proposal
    for peer in (Stan, Jags):
        if not peer.is_installed():
            print(f"{peer.NAME} is skipped: {peer.INSTALL}.", file=sys.stderr)
    return [peer for peer in (Stan, Jags) if peer.is_installed()]


def _whole_if_possible(array):
    """Stan refuses 1.0 for an integer."""
    return array.astype(int) if np.all(array % 1 == 0) else array


def _bayeslang(statements, data, folder):
    """The seconds, and the summary of the posterior."""
    lists = {name: array.tolist() for name, array in data.items()}
    Path(folder, "data.json").write_text(json.dumps(lists))
    reading = "".join(f"data {name} = d.{name}\n" for name in data)
    script = Path(folder, "model.bayes")
    script.write_text(f'data d = read("data.json")\n{reading}{statements}posterior\n')
    seconds, output = typical(partial(_trial, script), repeats=3)
    return seconds, json.loads(output)["value"]


def _trial(script, seed):
    command = [sys.executable, "-m", "bayeslang", "run", "--json", f"--seed={seed}", script]
    return timed(subprocess.check_output, command, clock=children_time)


def _race(sampler, data, names, length=DRAWS):
    """The seconds to the target ESS, the least ESS that was reached, and the draws."""
    import arviz

    run = sampler.sample(data, names, length)
    ess = min(arviz.ess(draws, method="bulk") for draws in run.draws.values())
    if ess < _LEAST_ESS and length < _MOST_DRAWS:
        return _race(sampler, data, names, 4 * length)
    return run.warm_up + run.sampling * _TARGET_ESS / ess, ess, run.draws


def _gap(ours, draws):
    import arviz

    return abs(ours["mean"] - draws.mean()) / np.hypot(ours["error"], arviz.mcse(draws)).item()
