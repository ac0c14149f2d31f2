"""`bayeslang examples` and `bayeslang learn`."""
