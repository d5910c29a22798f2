"""Judging a replay: what broke, on which line, and a fix that holds."""
