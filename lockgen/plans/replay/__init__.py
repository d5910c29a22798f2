"""What installers do to a model of the environment."""
