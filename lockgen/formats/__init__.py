"""The spec, lockgen.lock, and one writer per foreign format."""
