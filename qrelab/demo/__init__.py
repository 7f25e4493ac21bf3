"""The sample study: Python's own documentation, judged by simulated assessors."""
