"""Expectations, distributions and draws of a quantity, from the fits behind it."""
