"""Settings, HTTP, the cache and safe writes."""
