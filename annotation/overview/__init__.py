"""A study's overview page: its progress, pace and cost."""
