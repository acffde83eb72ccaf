"""Processes forked from the loaded environment: task code, and what capabilities run apart."""
