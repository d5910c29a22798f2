"""Choosing the builds."""
