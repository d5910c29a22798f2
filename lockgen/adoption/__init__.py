"""A uv project that keeps its own files: lockgen chooses the builds, and stock uv installs them."""
