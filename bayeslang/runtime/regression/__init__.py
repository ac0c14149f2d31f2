"""`regress`: from formulas and a table to ordinary statements, and from those to predictions."""
