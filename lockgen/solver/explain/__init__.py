"""Saying why a version was chosen, or none was."""
