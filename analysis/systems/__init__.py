"""Comparing a study's runs on its label sets."""
