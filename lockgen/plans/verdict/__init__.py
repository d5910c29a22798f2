"""From replays to a report: what is wrong, how it came about, and a fix that has been replayed."""
