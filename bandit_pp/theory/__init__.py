"""What can be computed about a problem without running a policy."""
