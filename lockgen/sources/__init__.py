"""Indexes, channels, mirrors, the cache and the uv process."""
