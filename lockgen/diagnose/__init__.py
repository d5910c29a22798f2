"""Explain environments and logs."""
