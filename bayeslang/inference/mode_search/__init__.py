"""A density in unconstrained coordinates: its peaks, its tails, and whether it is proper."""
