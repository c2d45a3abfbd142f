"""What a model makes of a slide."""
