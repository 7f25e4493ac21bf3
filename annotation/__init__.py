"""Studies and people: the HIT, assignment, import and export."""
