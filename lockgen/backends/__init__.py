"""The programs that lockgen drives: uv, conda's solver and git."""
