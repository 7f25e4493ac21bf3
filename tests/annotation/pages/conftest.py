from tests.web import serve

__all__ = ["serve"]
