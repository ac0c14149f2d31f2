"""The derivation of a posterior, as on a blackboard. This is the one user of SymPy."""
