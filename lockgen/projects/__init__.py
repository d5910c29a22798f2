"""What a source project declares, read without running it."""
