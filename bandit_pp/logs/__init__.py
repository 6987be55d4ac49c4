"""Logs of pulls, from files as people save them to checked samples."""
