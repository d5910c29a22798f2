"""Facts read from binaries, Python source, environments and the machine."""
