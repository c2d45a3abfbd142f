"""Metrics, and finished runs read back to be compared."""
