"""What is kept on disk: the cache of features and results, and the database."""
