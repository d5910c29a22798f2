"""What compiled extensions need, and what each torch exports."""
