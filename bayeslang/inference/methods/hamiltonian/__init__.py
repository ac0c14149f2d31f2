"""Hamiltonian Monte Carlo in parts: potential, dynamics, metric, adaptation and coordinates."""
