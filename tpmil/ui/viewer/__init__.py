"""The Viewer page."""
