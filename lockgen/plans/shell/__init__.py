"""A shell that runs nothing: it works out which commands a script would call, and with what."""
