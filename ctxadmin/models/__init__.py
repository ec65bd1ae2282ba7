from ctxadmin.models.keys import ApiKey

__all__ = ["ApiKey"]
