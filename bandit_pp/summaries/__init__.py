"""Tables that summarise simulations."""

from bandit_pp.summaries.policies import compare, summarize

__all__ = ["compare", "summarize"]
