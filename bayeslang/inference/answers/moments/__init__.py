"""Whether a moment exists. `judge.existence` is the one place that decides."""
