"""Paragraphs that several classes' docstrings share."""

import inspect
from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented", bound=type)


def shared_docs(**parts: str) -> Callable[[Documented], Documented]:
    """Return a class decorator that puts each part in the place of its {name} in the docstring."""

    def fill(cls: Documented) -> Documented:
        cls.__doc__ = inspect.cleandoc(cls.__doc__ or "")
        for name, text in parts.items():
            cls.__doc__ = cls.__doc__.replace(f"{{{name}}}", text)
        return cls

    return fill
