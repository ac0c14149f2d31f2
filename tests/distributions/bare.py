from bayeslang.distributions import FAMILIES, Family


def density_only(name):
    """The family with every other formula left to the numerical routines."""
    whole = FAMILIES[name]
    return Family(name, whole.doc, whole.arguments, whole.support, whole.log_density)
