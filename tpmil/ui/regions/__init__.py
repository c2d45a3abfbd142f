"""Drawing regions on a slide, and all that is then done with them."""
