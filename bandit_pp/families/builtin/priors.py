"""The priors of built-in families: PyMC distributions, held as plain data that a file can keep."""

import contextlib
import functools
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.members import frozen, spell

# The distributions that can be stored, and the keyword of each parameter that PyTensor holds.
_KEYWORDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("Beta", "Cauchy", "Gamma", "InverseGamma", "Weibull"), ("alpha", "beta")),
    **dict.fromkeys(("Normal", "LogNormal", "LogitNormal"), ("mu", "sigma")),
    **dict.fromkeys(("Flat", "HalfFlat"), ()),
    "Dirichlet": ("a",),
    "Exponential": ("lam",),
    "Gumbel": ("mu", "beta"),
    "HalfCauchy": ("beta",),
    "HalfNormal": ("sigma",),
    "HalfStudentT": ("nu", "sigma"),
    "Kumaraswamy": ("a", "b"),
    "Laplace": ("mu", "b"),
    "Logistic": ("mu", "s"),
    "Mixture": ("w", "comp_dists"),
    "Pareto": ("alpha", "m"),
    "SkewNormal": ("mu", "sigma", "alpha"),
    "StudentT": ("nu", "mu", "sigma"),
    "Triangular": ("lower", "c", "upper"),
    "Truncated": ("dist", "lower", "upper"),
    "TruncatedNormal": ("mu", "sigma", "lower", "upper"),
    "Uniform": ("lower", "upper"),
    "Wald": ("mu", "lam", "alpha"),
}
_HELD_AS_SCALES = {("Gamma", "beta"), ("Exponential", "lam")}
_DISTANCES = 10.0 ** np.arange(-12, 30.1, 0.5)

Plain = dict[str, Any]  # The name of a "distribution", and its keywords.


def _numbers(variable: Any, invert: bool) -> Any:
    from bandit_pp.compiled.tape import Tape
    from bandit_pp.compiled.translate import Translator

    values = Translator(Tape())(variable, {}).astype(float)  # PyTensor may use single precision.
    if invert:
        values = np.vectorize(lambda scale: float(f"{1 / scale:.15g}"))(values)
    return frozen(values.item() if values.size == 1 else values)


def _as_plain(variable: Any) -> Plain:
    """Raises ``LookupError`` for a distribution that cannot be stored."""
    op, inputs = variable.owner.op, variable.owner.inputs
    name = getattr(op, "_print_name", [""])[0]
    ours = type(op).__module__.startswith(("pymc.", "pytensor."))
    if not ours and type(op).__name__ != "LogitNormal":  # PyMC makes that one as a CustomDist.
        raise LookupError(name)
    if type(op).__name__ == "TruncatedRV":
        whole = op.base_rv_op.make_node(*inputs[:-2]).default_output()
        name, given = "Truncated", {"dist": _as_plain(whole)}
        numbers = dict(zip(("lower", "upper"), inputs[-2:], strict=True))
    elif type(op).__name__ == "MixtureRV":
        weights, *parts = op.dist_params(variable.owner)
        listed = list(map(_as_plain, parts))
        given, numbers = {"comp_dists": listed if listed[1:] else listed[0]}, {"w": weights}  # type: ignore[dict-item]
    else:
        keywords = _KEYWORDS[name][::-1]  # From the last: HalfNormal holds a location of 0 first.
        pairs = zip(keywords, op.dist_params(variable.owner)[::-1], strict=False)
        given, numbers = {}, dict(reversed(list(pairs)))
    values = {k: _numbers(v, (name, k) in _HELD_AS_SCALES) for k, v in numbers.items()}
    shape = _shape_of(variable)
    implied = shape == np.broadcast_shapes(*map(np.shape, values.values())) or not shape
    values = {k: v for k, v in values.items() if v not in (math.inf, -math.inf)}
    return {"distribution": name} | given | values | ({} if implied else {"shape": shape})


def _shape_of(variable: Any) -> tuple[int, ...]:
    from bandit_pp.families.declared.graph import shape_of

    return shape_of(variable)


def _random_in(output: Any) -> list[Any]:
    from pytensor.graph.traversal import ancestors
    from pytensor.tensor.random.type import RandomType

    computed = (each for each in ancestors([output]) if each.owner and hasattr(each, "dtype"))
    return [x for x in computed if any(isinstance(y.type, RandomType) for y in x.owner.inputs)]


def _is_stored(plain: Mapping[str, Any]) -> bool:
    keywords = _KEYWORDS.get(plain.get("distribution", ""))
    return keywords is not None and plain.keys() <= {"distribution", "shape", *keywords}


def _build(plain: Any) -> Any:
    import pymc as pm

    if isinstance(plain, Mapping):
        if not _is_stored(plain):
            raise Unsupported(f"The prior {plain.get('distribution')} is code, which no file holds")
        keywords = {k: v if k == "shape" else _build(v) for k, v in plain.items()}
        return getattr(pm, keywords.pop("distribution")).dist(**keywords)
    if isinstance(plain, list) and isinstance(plain[0], Mapping):
        return list(map(_build, plain))
    return plain if isinstance(plain, str) else np.array(plain, float)


def _written(plain: Any) -> str:
    if isinstance(plain, Mapping):
        keywords = [f"{k}={_written(v)}" for k, v in plain.items() if k != "distribution"]
        return f"pm.{plain['distribution']}.dist({', '.join(keywords)})"
    if isinstance(plain, list | tuple):
        return f"[{', '.join(map(_written, plain))}]"
    return f"{plain:.10g}"


class Prior:
    """One parameter's prior. ``given`` keeps a user's distribution that has no plain-data form."""

    def __init__(self, distribution: str, given: Any = None, **keywords: Any) -> None:
        self.plain: Plain = json.loads(json.dumps({"distribution": distribution} | keywords))
        self.kind, self._given = distribution, given

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "log_density"}

    def distribution(self) -> Any:
        """A fresh PyMC variable with this law, in no model."""
        from pymc.distributions.shape_utils import change_dist_size

        from bandit_pp.families.declared.graph import double_precision

        if self._given is not None:
            return change_dist_size(self._given, (), expand=True)
        with double_precision():
            return _build(self.plain)

    @functools.cached_property
    def log_density(self) -> Callable[[Any], float]:
        """The log-density of a float, or of nested tuples."""
        import pymc as pm
        import pytensor
        from pymc.logprob.utils import ParameterValueError

        from bandit_pp.compiled.translate import PLAIN_MODE
        from bandit_pp.families.declared.graph import double_precision

        variable = self.distribution()
        with double_precision():
            value = variable.type()
            total = pm.logp(variable, value, warn_rvs=False).sum()
        if _random_in(total):
            raise NotImplementedError("its own parameters are random")
        evaluate = pytensor.function([value], total, mode=PLAIN_MODE, on_unused_input="ignore")

        @functools.lru_cache(maxsize=4096)
        def log_density(point: Any) -> float:
            found = -math.inf
            with np.errstate(all="ignore"), contextlib.suppress(ParameterValueError):
                found = float(evaluate(np.array(point, value.dtype)))
            return found if found == found else -math.inf

        return log_density

    def __repr__(self) -> str:
        return _written(self.plain) if self._given is None else f"<{self.kind}>"


@dataclass(frozen=True)
class Domain:
    """The values that a parameter can take, and its prior unless the user gives another."""

    default: Prior
    low: float = -math.inf
    high: float = math.inf
    closed: bool = False
    shape: tuple[int, ...] = ()
    simplex: bool = False  # Whether the last axis sums to 1.

    def probes(self, prior: Prior) -> tuple[list[Any], list[Any]]:
        """Test points inside and outside the domain, some on either side of a prior's constants."""
        import pymc as pm
        from pytensor.graph.traversal import ancestors

        from bandit_pp.compiled.translate import PLAIN_MODE

        if self.simplex:
            rng, size = np.random.default_rng(0), self.shape[-1]
            inside = rng.dirichlet(np.ones(size), (8, *self.shape[:-1]))
            corners = np.eye(size)[:20] * 0.999 + 0.001 / size
            inside = np.array([*inside, *(np.broadcast_to(c, self.shape) for c in corners)])
            drawn = 0.9 * inside[0]  # A Dirichlet's density ignores the sum, so use a draw.
            with contextlib.suppress(ValueError, NotImplementedError):
                drawn = pm.draw(prior.distribution(), random_seed=0, mode=PLAIN_MODE)
            fits = drawn.min() >= 0 and np.allclose(drawn.sum(axis=-1), 1)
            return list(map(frozen, inside)), [] if fits else [frozen(drawn)]
        held = (getattr(each, "data", None) for each in ancestors([prior.distribution()]))
        marks = np.concatenate([[0.0], *(x.ravel()[:20] for x in held if type(x) is np.ndarray)])
        steps = np.append(_DISTANCES, np.arange(1, 50) / 50)
        points = np.concatenate([steps, -steps, 1 - steps, marks * (1 + 1e-9), marks * (1 - 1e-9)])
        points = np.unique(points[np.isfinite(points)])
        inside = points[(self.low < points) & (points < self.high)]
        outside = points[(points < self.low) | (points > self.high)]
        return tuple([frozen(np.full(self.shape, x)) for x in xs] for xs in (inside, outside))  # type: ignore[return-value]


def simplex(*shape: int) -> Domain:
    """Probabilities along the last axis, whose prior is uniform."""
    return Domain(Prior("Dirichlet", a=[1] * shape[-1], shape=shape), 0, 1, True, shape, True)


CHANCE = Domain(Prior("Beta", alpha=1, beta=1), 0, 1, closed=True)
LOCATION = Domain(Prior("Flat"))
SPREAD = Domain(Prior("HalfFlat"), 0)
SCALE = Domain(Prior("LogFlat"), 0)  # Flat in its logarithm, so that no unit is special.
SHAPE = Domain(Prior("LogNormal", mu=0, sigma=2), 0)  # 95% of it lies from 0.02 to 50.
LOG_SPREAD = Domain(Prior("HalfNormal", sigma=2), 0)  # The standard deviation of a logarithm.


def shape_of_prior(given: Any) -> tuple[int, ...]:
    """The shape of a distribution, or of its plain data; ``()`` for anything else."""
    variable = _build(given) if isinstance(given, Mapping) and "distribution" in given else given
    return _shape_of(variable) if hasattr(variable, "owner") else ()


def _as_prior(name: str, given: Any) -> Prior:
    if isinstance(given, Mapping) and "distribution" in given:
        given = _build(given)
    variables = _random_in(given) if getattr(given, "owner", None) else ()
    if not variables:
        raise InputError(
            f"The prior of {name} is {given!r}. Give a PyMC distribution, such as "
            "pm.Gamma.dist(2, 1). To fix the value, give it as a keyword of the family."
        )
    if any(each.name for each in variables):
        raise InputError(
            f"The prior of {name} uses a variable of a model. Make it with .dist() and no name, "
            "as in pm.Gamma.dist(2, 1), or declare the whole model with bp.family."
        )
    if "float" not in given.dtype:
        raise InputError(
            f"The prior of {name} is discrete. Give a continuous one, or list the values with "
            ".restricted_to(...)."
        )
    try:
        return Prior(**_as_plain(given))
    except LookupError, TypeError:
        return Prior(getattr(given.owner.op, "_print_name", ["distribution"])[0], given)


def read_prior(name: str, given: Any, domain: Domain) -> tuple[Prior, bool]:
    """Check a user's prior. Also say whether its support is narrower than the domain."""
    prior = _as_prior(name, given)
    if (shape := _shape_of(prior.distribution())) != domain.shape:
        raise InputError(
            f"The prior of {name} has the shape {shape}. Give one of shape {domain.shape}."
        )
    try:
        log_density = prior.log_density
    except NotImplementedError as error:
        raise InputError(
            f"The prior of {name} has no log-density ({error}). Give a distribution whose "
            "parameters are numbers, or declare the whole model with bp.family."
        ) from None
    inside, outside = domain.probes(prior)
    if stray := [point for point in outside if log_density(point) > -math.inf]:
        remedy = (
            "Give one on probabilities that sum to 1, such as pm.Dirichlet.dist"
            if domain.simplex
            else f"Keep it from {domain.low:g} to {domain.high:g}, as pm.Truncated.dist can"
        )
        likeliest = spell({name: max(stray, key=log_density)})
        raise InputError(f"The prior {prior} allows {likeliest}, which cannot be. {remedy}.")
    heights: Floats = np.array(list(map(log_density, inside)))
    if not (heights > -np.inf).any() and (domain.simplex or not domain.shape):
        raise InputError(f"The prior {prior} allows no value of {name}. Check its parameters.")
    if prior._given is not None:  # A checksum, to distinguish priors of the same kind.
        terms = np.arcsinh(heights.clip(-500, 500))
        prior.plain["signature"] = [
            float(terms @ np.cos(k * np.arange(len(terms)))) for k in (0, 1)
        ]
    return prior, bool((heights == -np.inf).any())


class Priors(dict[str, Prior]):
    """Priors by parameter. A built-in's model calls it with a name to get that variable."""

    def __call__(self, name: str, **options: Any) -> Any:
        import pymc as pm

        if self[name].kind != "LogFlat":
            return pm.modelcontext(None).register_rv(self[name].distribution(), name, **options)
        scale = pm.HalfFlat(name)
        pm.Potential(f"{name}_has_no_unit", -pm.math.log(scale))
        return scale
