"""The SQLite backend, with a fair queue for the write lock."""
