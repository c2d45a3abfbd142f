"""Reading slides, finding tissue and cutting patches."""
