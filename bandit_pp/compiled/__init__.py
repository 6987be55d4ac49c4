"""Records, the disk cache, random streams and graphs as scalar code: every private library API."""
