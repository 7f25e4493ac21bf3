"""The sections of a study's report, one module for each key of report.json. None imports Django."""
