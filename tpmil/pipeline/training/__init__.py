"""`train`, and the request, estimate and job with which the Train page runs it."""
