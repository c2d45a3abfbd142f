"""Views of several slides at once. They are made from stored results, and never encode a slide."""
