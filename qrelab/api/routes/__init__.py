"""The API's routes, each with the types of its parameters and responses."""
