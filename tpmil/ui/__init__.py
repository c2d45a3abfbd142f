"""The app: a folder for each page, beside the parts that they share."""
