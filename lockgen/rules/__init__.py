"""The one rule set: pure functions from builds and a target to problems."""
