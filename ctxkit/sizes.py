"""How much memory a value takes."""

import gc
import sys
from types import BuiltinFunctionType, FunctionType, ModuleType

_SHARED = (type, ModuleType, FunctionType, BuiltinFunctionType)


def deep_size(*values: object) -> int:
    """The bytes of the values and of all that they refer to, apart from classes, modules and functions."""
    seen: set[int] = set()
    waiting, size = list(values), 0
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if type(value) in (str, int, float):
            size += sys.getsizeof(value)
        elif not isinstance(value, _SHARED):
            size += sys.getsizeof(value)
            waiting += gc.get_referents(value)
            if isinstance(value, dict):
                waiting += value  # The collector passes over keys that are strings.
    return size
