"""uv, as a process and as a resolver."""
