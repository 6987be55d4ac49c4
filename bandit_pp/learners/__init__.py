"""What is known about the arms after some observations, for policies, agents and fits."""
