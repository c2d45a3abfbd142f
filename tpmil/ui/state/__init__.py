"""What the running app and each browser tab hold."""
