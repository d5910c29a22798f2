"""The lock files of other tools: written from lockgen.lock, and checked against it."""
