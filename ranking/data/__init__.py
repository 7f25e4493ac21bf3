"""Labelled topics for training and evaluation: readers for files and studies, and the train/dev split."""
