"""The budget rule, the allocation program, and how a budget is spent on its solution."""
