"""Differential equations: a step, a path of steps, a system, and its solution as a node."""
