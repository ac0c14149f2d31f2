"""From a model as it was declared to joint densities."""
