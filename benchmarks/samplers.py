"""Runs the programs of `programs/` in CmdStan and JAGS, at their default settings."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import children_time, timed

CHAINS, WARM_UP, DRAWS = 4, 1000, 1000  # Stan's defaults; JAGS has none
_PROGRAMS = Path(__file__).with_name("programs")


class Run(NamedTuple):
    """Processor seconds of all the chains, and each name's draws by chain."""

    warm_up: float
    sampling: float
    draws: dict[str, np.ndarray]


class Stan:
    NAME = "Stan"
    INSTALL = "`conda install -c conda-forge cmdstan`, or set CMDSTAN to a built CmdStan"

    @staticmethod
    def is_installed():
        return bool(os.environ.get("CMDSTAN"))

    def __init__(self, program, folder):
        from cmdstanpy import CmdStanModel

        source = shutil.copy(_PROGRAMS / f"{program}.stan", folder)
        self.compiling, self._model = timed(
            CmdStanModel, stan_file=source, stanc_options={"O1": True}, clock=children_time
        )

    def sample(self, data, names, draws):
        seconds, fit = timed(
            self._model.sample,
            data,
            chains=CHAINS,
            parallel_chains=1,
            iter_warmup=WARM_UP,
            iter_sampling=draws,
            seed=1,
            show_progress=False,
            clock=children_time,
        )
        # Stan reports elapsed time, which serves only to divide the processor time.
        reports = "".join(Path(file).read_text() for file in fit.stdout_files)
        share = sum(map(float, re.findall(r"(\S+) seconds \(Sampling\)", reports)))
        share /= sum(map(float, re.findall(r"(\S+) seconds \(Total\)", reports)))
        by_name = dict(zip(fit.column_names, fit.draws().T, strict=True))
        return Run(seconds * (1 - share), seconds * share, {name: by_name[name] for name in names})


class Jags:
    NAME = "JAGS"
    INSTALL = "`conda install -c conda-forge jags` or `apt install jags`"
    compiling = None

    @staticmethod
    def is_installed():
        return bool(shutil.which("jags"))

    def __init__(self, program, folder):
        self._source, self._folder = _PROGRAMS / f"{program}.jags", Path(folder)

    def sample(self, data, names, draws):
        commands = ["load glm", f'model in "{self._source}"', "data in data.R"]
        commands.append(f"compile, nchains({CHAINS})")
        self._write("data.R", [f"{name} <- {_in_r(value)}" for name, value in data.items()])
        for chain in range(1, CHAINS + 1):
            seed = ['".RNG.name" <- "base::Mersenne-Twister"', f'".RNG.seed" <- {chain}']
            self._write(f"seed{chain}.R", seed)
            commands.append(f"parameters in seed{chain}.R, chain({chain})")
        commands += ["initialize", f"update {WARM_UP}", *(f"monitor {name}" for name in names)]
        self._write("commands", [*commands, f"update {draws}", "coda *", "exit"])

        options = {"cwd": self._folder, "check": True, "stdout": subprocess.DEVNULL}
        seconds, _ = timed(subprocess.run, ["jags", "commands"], clock=children_time, **options)
        share = draws / (WARM_UP + draws)  # an iteration costs the same in warm-up as after it
        return Run(seconds * (1 - share), seconds * share, self._read_coda())

    def _write(self, name, lines):
        (self._folder / name).write_text("\n".join(lines) + "\n")

    def _read_coda(self):
        files = [self._folder / f"CODAchain{chain}.txt" for chain in range(1, CHAINS + 1)]
        values = np.array([np.loadtxt(file, usecols=1) for file in files])
        index = map(str.split, (self._folder / "CODAindex.txt").read_text().splitlines())
        return {name: values[:, int(first) - 1 : int(last)] for name, first, last in index}


def _in_r(value):
    numbers = f"c({', '.join(map(str, np.ravel(value, order='F')))})"
    if np.ndim(value) < 2:
        return numbers
    return f"structure({numbers}, .Dim = c{np.shape(value)})"
