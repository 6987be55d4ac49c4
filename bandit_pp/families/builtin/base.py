"""A built-in family is its PyMC model."""

from typing import Any

from bandit_pp.families.base import Family
from bandit_pp.families.declared.declaration import declaration_of
from bandit_pp.families.parametric import Parametric


class BuiltIn(Parametric):
    """A family that comes with the package."""

    def model(self, **arguments: Any) -> Any:
        from bandit_pp.families.declared.graph import build_model

        return build_model(self.declare, self.constants | arguments)

    def from_model(self) -> Family:
        return declaration_of(type(self).declare, self.name)(**self.describe()["known"])
