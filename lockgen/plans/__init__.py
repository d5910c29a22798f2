"""Read install plans and replay them without running them."""
