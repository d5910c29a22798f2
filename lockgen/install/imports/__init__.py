"""Real imports: the test that ends `create`, and the repair of what it finds."""
