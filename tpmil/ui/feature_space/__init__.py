"""The Feature space page."""
