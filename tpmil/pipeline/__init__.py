"""The way from slides to features, results and runs, for the app, the commands and Python."""
