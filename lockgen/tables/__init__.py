"""The one validator of TOML files: specs, locks, settings and catalogue files."""
