"""Page bodies for a study's documents, fetched from the web or imported from saved files."""
