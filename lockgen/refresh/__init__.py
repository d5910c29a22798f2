"""Rebuild the catalogue from its sources."""
