"""Drawn slides that look like H&E, with their true masks."""
