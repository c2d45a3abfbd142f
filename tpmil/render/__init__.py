"""Colours, map layers, figures and sentences, which the app and the exports share."""
