"""Teaching a model by drawing, beside the slide."""
