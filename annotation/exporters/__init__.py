"""A study's labels, highlights, pairs, qrels and runs as files."""
