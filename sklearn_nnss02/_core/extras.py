"""Optional dependencies."""

from importlib.util import find_spec


def require_extra(extra: str, *modules: str) -> None:
    """Raise ImportError, naming the extra to install, unless all `modules` are there."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise ImportError(
            f"This part of sklearn_nnss02 needs {' and '.join(missing)}. Install the {extra!r} "
            f'extra: run pip install ".[{extra}]" in a clone of the project.'
        )
