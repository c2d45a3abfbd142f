"""One reader for each library that decodes slides."""
