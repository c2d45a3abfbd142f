"""Label sheets, patients and splits."""
