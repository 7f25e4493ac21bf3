"""Results from web search engines, queried live or imported from saved responses."""
