"""The training loop, its losses, and cross-validation."""
