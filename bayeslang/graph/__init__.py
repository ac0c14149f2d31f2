"""Expression graphs: their primitives, their derivatives and their compilation to NumPy.

These are the names that other layers use. A primitive with one user is defined beside that user.
"""

# ruff: noqa: F401, I001
# fmt: off
from bayeslang.graph.algebra import (
    at_zero, is_affine, is_discrete, linear_arguments, solved_for, poles, switches,
)
from bayeslang.graph.arrays import (
    batch_of, broadcast, concatenate, expand, flatten, move_axis, pick, positions, reduce, reshape,
    reverse, scatter, stack, stack_last, sum_last, take, take_last, total, transpose, widen,
)
from bayeslang.graph.derivative import gradient, jacobian
from bayeslang.graph.groups import Grouping, distinct
from bayeslang.graph.layout import assemble, elements, positions_in
from bayeslang.graph.linear_algebra import (
    as_matrices, cholesky, determinant, diagonal, dot, each_matrix, inverse, inverted_lower,
    log_det, matmul, outer, row_times, whitener,
)
from bayeslang.graph.mapping import (
    for_each_element, hoist, opaque, pullback_of, stated_cost, vectorise,
)
from bayeslang.graph.node import (
    ANYWHERE, Array, Bounds, Constant, Like, Node, POSITIVE, PRIMITIVES, Shape, UNIT, Variable,
    apply, as_constant, as_node, broadcast_shapes, constant, equals, error_of, free_in, in_order,
    method_of, rebuild, require_size, shared, substitute, substitute_all, value_of, walk,
)
from bayeslang.graph.piecewise import with_tables
from bayeslang.graph.pointwise import (
    Operation, absolute, add, arctan, at_most, both, ceil, cos, divide, either,
    elementwise, equal, exp, expm1, floor, guard, is_guard, is_nan, is_nonnegative, less, log,
    log1p, log_add_exp, log_added, logistic, logit, maximum, minimum, multiply, negative, number,
    power, sign, sin, softplus, sqrt, square, subtract, tan, tanh, times, truth, where, xlogy,
)
from bayeslang.graph.powers import powers_of, product_of, scalar_and_array
from bayeslang.graph.program import Program, evaluate, in_parallel, probes, work_of
from bayeslang.graph.recurrence import scan
from bayeslang.graph.reductions import (
    argmax, argsort, cumsum, log_sum_exp, log_total, lookup, rank_in, softmax,
)
from bayeslang.graph.repeats import without_repeats
from bayeslang.graph.special_functions import (
    LOG_ROOT_TAU, STIRLING, digamma, digamma_step, lbeta, lgamma, log_multichoose, log_normal_cdf,
    normal_cdf, normal_hazard, normal_quantile, special, zeta,
)
from bayeslang.graph.terms import Sum, add_all, weighted
