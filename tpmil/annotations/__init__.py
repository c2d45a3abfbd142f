"""Regions drawn on slides: their shapes and classes, the patches they cover, and their files."""
