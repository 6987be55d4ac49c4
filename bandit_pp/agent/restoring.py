"""Rebuild a saved agent's setting and policy from plain data."""

import json
from typing import Any

from bandit_pp import policies
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.execution.records import difference
from bandit_pp.families.descriptions import family_from
from bandit_pp.policies import Policy
from bandit_pp.problem import Budget, Setting


def _setting(description: Any) -> Setting:
    budget = description["budget"] and Budget(**description["budget"])
    arms = [(arm["name"], family_from(arm)) for arm in description["arms"]]
    return Setting(arms, budget, minimize=description.get("minimize", False))


def _policy(description: Any) -> Policy:
    fields = dict(description)
    name, assume = fields.pop("policy"), fields.pop("assume")
    if name not in policies.__all__ or any(isinstance(value, dict) for value in fields.values()):
        raise Unsupported(f"{name} has your own functions in it, and files hold no code")
    if isinstance(assume, list):
        assume = {arm: family_from(family) for arm, family in assume}
    elif assume is not None:
        assume = family_from(assume)
    return getattr(policies, name)(**fields, assume=assume)


def restore(argument: str, saved: str, given: Any) -> Any:
    """The saved ``setting`` or ``policy``, or the given one if it is the same."""
    description = json.loads(saved)
    if given is None:
        try:
            return (_setting if argument == "setting" else _policy)(description)
        except Unsupported as error:
            raise InputError(f"{error}. Pass it again: Agent.load(path, {argument}=...).") from None
    current = given.describe() if hasattr(given, "describe") else None
    if found := difference(description, current, code=False):
        where = f", which differs in {found[-1]!r}" if found[-1] else ""
        raise InputError(
            f"{argument} is {given!r}, but the agent was saved with another{where}. Pass that one."
        )
    return given
