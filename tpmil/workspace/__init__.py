"""What the app keeps: folders, cached results, background jobs and reviews."""
