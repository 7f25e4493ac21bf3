"""Assessor statistics and flags, and adjudication of disputed pairs."""
