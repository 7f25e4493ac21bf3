"""The HTTP API: thin routes over the functions that the commands use, and the tokens that open them."""

PREFIX = "/api/v1/"
