"""LLM assessors: a model goes through the same HIT as a person, at an OpenAI-compatible endpoint."""
