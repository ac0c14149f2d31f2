"""What to write in place of the names that books and other languages use."""

import re

# Ours, and then those used elsewhere, in lower case.
_NAMES = {
    "log": "ln", "P": "pr prob probability", "E": "expectation expect expected ev",
    "logistic": "inv_logit invlogit ilogit expit sigmoid plogis", "logit": "qlogis",
    "var": "variance", "sd": "std stdev stddev", "mean": "avg average", "corr": "cor correlation",
    "len": "length size nrow", "choose": "comb binom_coef nchoosek ncr", "inv": "inverse",
    "hpd": "hdi hpdi", "interval": "ci credible_interval", "mode": "map", "root": "uniroot fzero",
    "regress": "lm glm lmer glmer gam brm stan_glm stan_glmer", "standardize": "scale",
    "lgamma": "gammaln", "lbeta": "betaln", "atan": "arctan", "ceil": "ceiling",
    "tally": "table value_counts", "join": "merge left_join", "extend": "mutate assign",
    "crossing": "expand_grid", "concat": "rbind", "columns": "cbind", "dummies": "get_dummies",
    "ode": "odeint solve_ivp ode_rk45 ode45", "spline": "bs", "read": "read_csv",
    "Normal": "n norm gaussian gauss", "Binomial": "bin binom", "Bernoulli": "bern ber",
    "Poisson": "pois poi po", "Uniform": "u unif", "Exponential": "exp expon expo",
    "Beta": "be", "Gamma": "ga", "StudentT": "t student student_t", "FisherF": "f",
    "InvGamma": "ig inversegamma inv_gamma", "ChiSquared": "chisq chi2 chisquare chi_square",
    "ScaledInvChiSquared": "invchisq invchisquared scaled_inv_chi_square",
    "NegBinomial": "nbinom nb negbin negativebinomial", "Geometric": "geom", "LogNormal": "lnorm",
    "Dirichlet": "dir", "Multinomial": "mult multinom", "Categorical": "cat",
    "MvNormal": "mvn mvnorm multi_normal multivariatenormal", "Hypergeometric": "hyper",
}  # fmt: skip
_OURS = {other: name for name, others in _NAMES.items() for other in others.split()}
_LEAVING = "At the prompt, leave with :quit or Ctrl-D."
_ADVICE = {
    "probit": "Write quantile(Normal(0, 1), p) for it, and cdf(Normal(0, 1), x) for its inverse.",
    "phi": "Write cdf(Normal(0, 1), x).",
    "factor": "In a formula, write C(x) for a number as a category.",
    "poly": "In a formula, write x + I(x ^ 2), or s(x) for a smooth curve.",
    "summary": "Write posterior, or posterior m for a model.",
    "head": "Write d[1..6] for the first rows.",
    **dict.fromkeys(["group_by", "groupby", "aggregate", "tapply"], "Write by(d.g, d.y, mean)."),
    "pow": "Write x ^ y.",
    "c": "Write a vector as [1, 2, 3].",
    "help": "At the prompt, type :help.",
    "exit": _LEAVING,
    "quit": _LEAVING,
}
_OF_R = {
    "d": "pdf({}(…), x)",
    "p": "cdf({}(…), x)",
    "q": "quantile({}(…), p)",
    "r": "sample({}(…), n)",
}
_FAMILIES = {name.lower(): name for name in (*_NAMES, "Cauchy", "Weibull") if name[1:].islower()}


def function_advice(name: str) -> str:
    """For a call of this name; nothing if it is not known elsewhere either."""
    typed = name.lower()
    if typed in _ADVICE:
        return _ADVICE[typed]
    if typed in _OURS and name not in ("f", "n", "u", "be"):
        return "Write transpose(X), or StudentT(df)." if name == "t" else f"Write {_OURS[typed]}."
    family = (_FAMILIES | _OURS).get(name[1:], "")
    is_family = re.fullmatch(r"[A-Z]\w+", family) and (len(name) > 3 or name[1:] == "t")
    return f"Write {_OF_R[name[0]].format(family)}." if is_family and name[0] in _OF_R else ""


def value_advice(name: str) -> str:
    if name in ("gaussian", "poisson", "binomial", "bernoulli"):  # as R names a regression's family
        return f"Write {(_FAMILIES | _OURS)[name]}."
    return _ADVICE[name] if name in ("help", "exit", "quit") else ""
