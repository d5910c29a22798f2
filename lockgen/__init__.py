"""Lock and install GPU machine-learning stacks. The public API is `lockgen.api`; all else is private."""

__version__ = "0.1.0"
