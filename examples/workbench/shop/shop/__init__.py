"""Prices, shipping and stock."""
