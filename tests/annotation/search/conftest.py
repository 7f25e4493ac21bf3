from tests.support.web import serve

__all__ = ["serve"]
