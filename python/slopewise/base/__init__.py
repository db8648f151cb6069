"""Checks and limits, threads, and the archive: what every other folder uses."""
