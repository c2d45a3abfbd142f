"""Results as tables, pictures and files for other programs."""
