"""The catalogue: what package metadata omits, as data."""
