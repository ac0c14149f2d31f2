"""The built-in functions, families and special priors."""

import math
from importlib import import_module
from typing import Any

from bayeslang import graph as g
from bayeslang.distributions.support import REAL, UNIT
from bayeslang.inference.model import Special
from bayeslang.runtime.library import families
from bayeslang.runtime.library.define import BUILT_INS
from bayeslang.runtime.scope import Scope
from bayeslang.runtime.values import Domain

# Each adds its definitions to BUILT_INS.
_TOPICS = """
    arrays calculus chains curves dates dynamics files frames maths matrices pictures queries
    regressions statistics structured tables teaching
"""
for _name in _TOPICS.split():
    import_module(f"{__name__}.{_name}")


def _empirical_value(*question: Any) -> g.Constant:
    from bayeslang.inference.likelihood import empirical_value

    return empirical_value(*question)


def built_in_scope() -> Scope:
    scope = Scope()
    scope.functions = {name: each.function for name, each in BUILT_INS.items()}
    scope.functions |= families.named_families()
    scope.values = {
        "pi": g.constant(math.pi),
        "flat": Special("flat"),
        "jeffreys": Special("jeffreys"),
        "empirical": Special("empirical", estimate=_empirical_value),
        "simplex": Domain(UNIT._replace(structure="simplex")),
        "ordered": Domain(REAL._replace(structure="ordered")),
    }
    return scope
