"""Daemons as Ray actors. Ray places and restarts them; the run's folder stays with the caller."""
