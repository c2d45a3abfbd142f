"""See why a model calls a whole-slide image what it does."""
