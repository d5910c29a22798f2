"""What uv, Poetry, PDM and pixi install for a project."""
