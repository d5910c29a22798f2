"""Reading a pasted log."""
