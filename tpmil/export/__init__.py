"""Files for people and for other programs: tables, pictures, QuPath tiles and the report."""
