"""The server: process supervision, middleware, the health check and the job pages."""
