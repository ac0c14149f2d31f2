"""What one elimination leaves behind."""

from collections.abc import Mapping
from typing import NamedTuple

from bayeslang.distributions import Distribution
from bayeslang.graph import Node, Variable
from bayeslang.inference.joint import Joint
from bayeslang.provenance import EXACT, Provenance


class Step(NamedTuple):
    rest: Joint
    variable: Variable
    conditional: Distribution  # of the variable, given those of `rest`
    note: str  # for `explain`
    parts: Mapping[Variable, Node] = {}  # the variables that were merged into this one
    method: Provenance = EXACT
