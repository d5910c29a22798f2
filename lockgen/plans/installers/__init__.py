"""The command lines of pip, uv, conda and python."""
