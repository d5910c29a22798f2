"""Problems, fixes and builds as text and JSON."""
