"""Which rewrites and which method a model got, and why."""

from __future__ import annotations

from bayeslang import graph as g
from bayeslang.graph import Node
from bayeslang.inference.funnels import location_and_scale
from bayeslang.inference.joint import listed
from bayeslang.inference.posterior import Posterior


def explanation(posterior: Posterior, nodes: list[Node]) -> list[str]:
    network, values, solutions = posterior.unchecked().network(nodes)
    solutions = [s for s in solutions if s.solved or s.plan.steps or s.plan.core.supports]
    resolver = posterior.resolver(nodes)
    lines = []
    for observation in resolver.model.observations:
        rows, terms = observation.log_likelihood.size, resolver.likelihood(observation).terms
        widest = max((n.shape[0] for n in g.walk(terms) if n.shape and n.free), default=1)
        if widest < rows:
            lines.append(
                f"{rows:,} observed rows were reduced to sufficient statistics "
                f"({widest:,} at the longest)."
            )
    if len(solutions) > 1:
        lines.append(f"The model falls into {len(solutions)} independent parts.")
    eliminated = {step.variable for s in solutions for step in s.plan.steps}
    for plan, fit, reason, failures, _, solved in solutions:
        lines += [f"Solved an observed equality for {v.name}." for v in solved]
        lines += [f"{_sentence(step.note)}." for step in plan.steps]
        lines += [f"{_sentence(note)}." for note in plan.notes]
        if any(node.op == "softplus" and node.size > 1 for node in g.walk(plan.core.terms)):
            lines.append("A logistic link was fused with its family.")
        funnels = [v.name for v, p in plan.core.priors.items() if v.shape and location_and_scale(p)]
        if funnels and "leapfrog_steps" in fit.diagnostics:
            lines.append(f"The centring of {listed(funnels)} was chosen element by element.")
        lines += [f"Handed over: {failure}." for failure in failures]
        figures = ", ".join(
            f"{key.replace('_', ' ')} {value:{',.0f' if value >= 1000 else '.4g'}}"
            for key, value in fit.diagnostics.items()
            if isinstance(value, float | int) and key != "dimensions"
        )
        because = f", because {reason}" if reason else ""
        lines.append(f"Method: {fit.method}{because}" + (f" ({figures})." if figures else "."))
    following = [v.name for v in network.conditionals_behind(values) if v not in eliminated]
    if following:
        lines.append(f"Nothing observed depends on {listed(following)}, so no fit is needed there.")
    return lines or ["There is nothing to infer."]


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]
