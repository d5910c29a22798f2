"""Which CUDA libraries each build provides and needs, and which files it owns: from wheels, or from an environment."""
