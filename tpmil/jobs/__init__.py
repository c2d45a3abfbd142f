"""Where work runs: the app's queue, its worker processes, and Dask clusters."""
