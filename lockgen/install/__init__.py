"""Create, build and verify environments."""
