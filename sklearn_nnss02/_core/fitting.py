"""All-or-nothing fits."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from sklearn_nnss02._core.params import check_params

Method = TypeVar("Method", bound=Callable[..., Any])


def fit_method(method: Method) -> Method:
    """Check the parameters first, and put the previous model back if the fit fails or is stopped.

    The method must replace fitted arrays, never change them in place.
    """

    @wraps(method)
    def fit(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        check_params(estimator)
        previous = vars(estimator).copy()
        try:
            return method(estimator, *args, **kwargs)
        except BaseException as error:
            estimator.__dict__ = previous
            if _hides_interrupt(error):
                raise KeyboardInterrupt from None
            raise

    return cast(Method, fit)


def forget_fit(estimator: Any) -> None:
    """Delete the fitted attributes, of which the next fit may set only some."""
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


def _hides_interrupt(error: BaseException | None) -> bool:
    """numba turns a Ctrl-C that is noticed while a kernel returns a tuple into a SystemError.

    A grid search would take that for a failed fit, and go on.
    """
    return isinstance(error, SystemError) and (
        isinstance(error.__cause__, KeyboardInterrupt) or _hides_interrupt(error.__cause__)
    )
