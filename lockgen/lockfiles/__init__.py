"""Other tools' projects and lock files, read into stacks."""
