"""Changing an environment that exists."""
