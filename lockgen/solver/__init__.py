"""Choose the coupled builds, and let uv complete the rest."""
