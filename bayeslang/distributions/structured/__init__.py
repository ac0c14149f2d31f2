"""Normal vectors with a sparse precision: series, maps, and effects that add up to zero."""
