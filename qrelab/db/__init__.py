"""The database backends, migration at start-up, and copies of the database."""
