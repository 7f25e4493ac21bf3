"""Statistics, reports, assessor quality checks and the Results pages."""
