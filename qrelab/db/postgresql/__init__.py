"""The PostgreSQL backend, with a lock timeout and deferred suspension."""
