"""One slide under one model: its task, its features, its result and its maps."""
