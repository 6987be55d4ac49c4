"""Monte Carlo studies of policies and of lock-on times."""
