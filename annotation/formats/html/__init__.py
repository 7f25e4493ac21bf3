"""Content extraction from HTML and PDF pages, without Django."""
