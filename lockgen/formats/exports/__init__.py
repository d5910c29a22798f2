"""One writer for each format of `lockgen export`."""
