"""`predict`, and its scores against labels and outlines."""
