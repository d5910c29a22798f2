"""From a spec to its lock files."""
