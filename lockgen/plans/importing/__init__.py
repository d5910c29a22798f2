"""From a plan to a spec."""
