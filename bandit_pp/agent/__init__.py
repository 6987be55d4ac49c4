"""A policy that plays for real."""

from bandit_pp.agent.live import Agent

__all__ = ["Agent"]
