"""Scoring a study with a ranker, and training a ranker per view by cross-validation, with their pages."""
