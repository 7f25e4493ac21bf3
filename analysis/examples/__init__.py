"""The queries and pairs that each figure is computed from."""
