"""conda packages, through rattler."""
