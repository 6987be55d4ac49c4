"""A problem: named arms, and perhaps a budget."""

from bandit_pp.budgets.budget import Budget
from bandit_pp.problem.bandit import Bandit
from bandit_pp.problem.setting import Setting

__all__ = ["Bandit", "Budget", "Setting"]
