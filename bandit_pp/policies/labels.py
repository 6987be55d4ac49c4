"""The labels under which policies appear in results."""

from collections.abc import Iterable, Mapping
from typing import Any

from bandit_pp.errors import InputError
from bandit_pp.policies.base import Policy


def by_label(policies: Any, remedy: str, least: int = 0) -> dict[str, Policy]:
    """Label one policy, a list or a dictionary of them. A repeated name gets a number."""
    if isinstance(policies, Mapping):
        pairs = list(policies.items())
    else:
        listed = policies if isinstance(policies, Iterable) else [policies]
        pairs = [(getattr(each, "name", ""), each) for each in listed]
    if len(pairs) < least or not all(isinstance(policy, Policy) for _, policy in pairs):
        raise InputError(f"policies is {policies!r}. {remedy}")
    found: dict[str, Policy] = {}
    for name, policy in pairs:
        label, copy = str(name), 1
        while label in found:
            label = f"{name} ({(copy := copy + 1)})"
        found[label] = policy
    return found
