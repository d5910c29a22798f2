"""What package indexes list, and the metadata of their files."""
