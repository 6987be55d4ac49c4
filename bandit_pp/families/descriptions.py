"""Rebuild built-in families and arms from the plain data that results and saved agents hold."""

from collections.abc import Mapping
from typing import Any

from bandit_pp import families
from bandit_pp.errors import Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family


def family_from(description: Mapping[str, Any]) -> Family:
    """The inverse of ``Family.describe``. A declared family is code, which no file holds."""
    name = description["family"]
    if "model" in description or name not in families.__all__:
        raise Unsupported(f"{name} is a declared family, and files hold no code")
    options = {key: description[key] for key in ("prior", "order") if key in description}
    family = getattr(families, name)(**description["known"], **options)
    return (
        family.restricted_to(description["candidates"]) if "candidates" in description else family
    )


def arm_from(description: Mapping[str, Any]) -> Arm:
    """The inverse of ``Arm.describe``."""
    return family_from(description).at(**description["truth"])
