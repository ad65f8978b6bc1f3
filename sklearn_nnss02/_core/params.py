"""Parameter checks. A constructor's type annotations are its rules.

``alpha: NonNegative | Literal["evidence"]`` both documents and enforces what `alpha` may be.
"""

import inspect
import math
import numbers
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np


@dataclass(frozen=True)
class Range:
    """The bounds of a number, for use in `Annotated`. `ends` says which are included."""

    low: float
    high: float = math.inf
    ends: Literal["[]", "[)", "(]", "()"] = "[)"

    def __contains__(self, value: float) -> bool:
        above = value >= self.low if self.ends[0] == "[" else value > self.low
        below = value <= self.high if self.ends[1] == "]" else value < self.high
        return above and below

    def __str__(self) -> str:
        return f"{self.ends[0]}{self.low:.10g}, {self.high:.10g}{self.ends[1]}"


Finite = Annotated[float, Range(-math.inf, ends="()")]
Positive = Annotated[float, Range(0, ends="()")]
NonNegative = Annotated[float, Range(0)]
Fraction = Annotated[float, Range(0, 1, "[)")]
OpenFraction = Annotated[float, Range(0, 1, "()")]
Count = Annotated[int, Range(0)]
PositiveCount = Annotated[int, Range(1)]
Seed = Annotated[int, Range(0, 2**32)] | np.random.RandomState | None
Jobs = PositiveCount | Annotated[int, Range(-math.inf, 0, "()")] | None
ClassWeight = Literal["balanced"] | Mapping | None
Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False)
def with_parameters(*, kw_only: bool = False) -> Callable[[Class], Class]:
    """Make a dataclass of an estimator: its fields, and its bases', are its parameters."""

    def decorate(cls: Any) -> Any:
        dataclass(cls, repr=False, eq=False, kw_only=kw_only)
        # Deriving it anew, three times for each fit of a search, takes a tenth of a small one.
        cls.__init__.__signature__ = inspect.signature(cls.__init__)
        return cls

    return decorate


def check_params(instance: Any) -> None:
    """Check each constructor parameter of `instance` against its annotation."""
    owner: Any = type(instance)
    for name, rule in _rules(owner).items():
        if name in vars(instance):
            rule.enforce(vars(instance)[name], name, owner.__name__)


def check_arguments(function: Callable[..., Any], **arguments: Any) -> None:
    """Check the given arguments of `function` against their annotations."""
    for name, value in arguments.items():
        _rules(function)[name].enforce(value, name, function.__name__)


class _Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    wording: str

    def enforce(self, value: Any, name: str, owner: str) -> None:
        if not self.accepts(value):
            raise ValueError(
                f"The {name!r} parameter of {owner} must be {self.wording}. Got {value!r} instead."
            )


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _is_sequence(value: Any) -> bool:
    is_array = getattr(value, "ndim", 0) > 0
    return is_array or (isinstance(value, Sequence) and not isinstance(value, str))


_PLAIN_RULES: dict[Any, _Rule] = {
    Any: _Rule(lambda value: True, "anything"),
    types.NoneType: _Rule(lambda value: value is None, "None"),
    bool: _Rule(lambda value: isinstance(value, bool | np.bool_), "True or False"),
    int: _Rule(lambda value: _is_number(value, numbers.Integral), "an integer"),
    float: _Rule(lambda value: _is_number(value, numbers.Real), "a number"),
    str: _Rule(lambda value: isinstance(value, str), "a string"),
    Callable: _Rule(callable, "a callable"),
    Mapping: _Rule(lambda value: isinstance(value, Mapping), "a dict"),
    Sequence: _Rule(_is_sequence, "a sequence"),
    np.ndarray: _Rule(_is_sequence, "an array"),
}


@cache
def _rules(owner: Any) -> dict[str, _Rule]:
    # Only this package's annotations are rules: a user's subclass may annotate in any style.
    functions = [base.__init__ for base in getattr(owner, "__mro__", ())] or [owner]
    package = __name__.partition(".")[0]
    return {
        name: _rule(hint)
        for function in reversed(functions)
        if getattr(function, "__module__", "").startswith(package)
        for name, hint in get_type_hints(function, include_extras=True).items()
        if name != "return"
    }


def _rule(hint: Any) -> _Rule:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        options = [_rule(argument) for argument in arguments]
        return _Rule(
            lambda value: any(option.accepts(value) for option in options),
            " or ".join(option.wording for option in options),
        )
    if origin is Literal:
        return _Rule(
            lambda value: isinstance(value, str | numbers.Integral) and value in arguments,
            " or ".join(map(repr, arguments)),
        )
    if origin is Annotated:
        number, bounds = _rule(arguments[0]), arguments[1]
        return _Rule(
            lambda value: number.accepts(value) and value in bounds, f"{number.wording} in {bounds}"
        )
    if origin is Sequence:
        item = _rule(arguments[0])
        return _Rule(
            lambda value: _is_sequence(value) and all(map(item.accepts, value)),
            f"a sequence whose items are each {item.wording}",
        )
    kind = origin or hint
    return _PLAIN_RULES.get(kind) or _Rule(
        lambda value: isinstance(value, kind), f"an instance of {kind.__name__}"
    )
