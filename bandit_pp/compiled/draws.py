"""Draws from PyTensor's random variables on our own streams, as templates for a tape."""

_DRAWS = {
    "normal": "{0} + {1} * random.normal(stream)",
    "halfnormal": "{0} + {1} * abs(random.normal(stream))",
    "lognormal": "np.exp({0} + {1} * random.normal(stream))",
    "uniform": "{0} + ({1} - {0}) * random.uniform(stream)",
    "exponential": "{0} * random.exponential(stream)",
    "weibull": "random.exponential(stream) ** (1.0 / {0})",
    "gamma": "{1} * random.gamma(stream, {0})",
    "invgamma": "{1} / random.gamma(stream, {0})",
    "beta": "random.beta(stream, {0}, {1})",
    "laplace": "{0} + {1} * (random.exponential(stream) - random.exponential(stream))",
    "logistic": "{0} + {1} * np.log(random.exponential(stream) / random.exponential(stream))",
    "gumbel": "{0} - {1} * np.log(random.exponential(stream))",
    "pareto": "{1} * np.exp(random.exponential(stream) / {0})",
    "t": "{1} + {2} * random.normal(stream) * np.sqrt({0} / 2 / random.gamma(stream, {0} / 2))",
    "wald": "{2} + random.wald(stream, {0}, {1})",
    "bernoulli": "1.0 * (random.uniform(stream) < {0})",
    "binomial": "1.0 * random.binomial(stream, int({0}), {1})",
    "beta_binomial": "1.0 * random.binomial(stream, int({0}), random.beta(stream, {1}, {2}))",
    "poisson": "random.poisson(stream, {0})",
    "negative_binomial": "random.poisson(stream, random.gamma(stream, {0}) * (1 - {1}) / {1})",
    "geometric": "1.0 + np.floor(random.exponential(stream) / -np.log1p(-{0}))",
}

# The valid parameters of rejection samplers, which would loop for ever on any others.
_VALID = {
    **dict.fromkeys(("gamma", "invgamma", "t", "negative_binomial"), "0 < {0} < inf"),
    "beta": "0 < {0} < inf and 0 < {1} < inf",
    "beta_binomial": "0 <= {0} < 1e18 and 0 < {1} < inf and 0 < {2} < inf",
    "binomial": "0 <= {0} < 1e18 and 0 <= {1} <= 1",
}


def template_of(op: object) -> str | None:
    """The expression that draws from a random variable's operation, if there is one."""
    name = getattr(op, "name", "")
    ours = type(op).__module__.startswith(("pytensor.", "pymc.distributions.continuous"))
    ours &= name != "wald" or type(op).__module__.startswith("pymc")  # PyTensor's has no shift.
    if not ours or name not in _DRAWS:
        return None
    return _DRAWS[name] + (f" if {_VALID[name]} else nan" if name in _VALID else "")
