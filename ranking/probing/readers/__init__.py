"""Readers for the data set formats of the probing tasks."""
