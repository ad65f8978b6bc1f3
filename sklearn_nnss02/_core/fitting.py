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
        except BaseException:
            estimator.__dict__ = previous
            raise

    return cast(Method, fit)
