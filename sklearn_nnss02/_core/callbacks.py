"""Progress of a fit, as a bar and through `sklearn.callback`.

That API is experimental, so this is the only module that touches it. An estimator inherits
`CallbackSupportMixin`, decorates its fit `with_callbacks` and opens one `Progress` inside it.
"""

from collections.abc import Callable
from typing import Any, Self

from sklearn.callback import CallbackSupportMixin, with_callbacks

__all__ = ["CallbackSupportMixin", "Progress", "with_callbacks"]


class Progress:
    """Report a fit's tasks, such as epochs, to the estimator's callbacks and `verbose` bar.

    `n_tasks` is their greatest number, or None if that is unknown. `attributes` turns the state
    of a solver into the fitted attributes that predict with it; it runs only if a callback asks.
    """

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        n_tasks: int | None,
        attributes: Callable[[Any], dict[str, Any]],
    ) -> None:
        self._arguments = {"estimator": estimator, "X": X, "y": y}
        if sample_weight is not None:
            self._arguments["metadata"] = {"sample_weight": sample_weight}
        self._attributes = attributes
        self._fit = self._task = self._bar = None
        self.is_stopped = False
        # Opening a task takes as long as an epoch of a small network, so none is opened for nobody.
        if getattr(estimator, "_skl_callbacks", None):
            self._fit = estimator._init_callback_context(max_subtasks=n_tasks)
            self._fit.call_on_fit_task_begin(**self._arguments)
        if estimator.verbose:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=n_tasks, desc=type(estimator).__name__)

    def begin(self, name: str) -> None:
        """Open the next task."""
        if self._fit is not None:
            self._task = self._fit.subcontext(task_name=name)
            self._task.call_on_fit_task_begin(**self._arguments)

    def end(self, state: Any, **figures: float) -> None:
        """Close the open task. `is_stopped` then tells whether a callback asked to stop."""
        if self._bar is not None:
            self._bar.set_postfix(figures, refresh=False)
            self._bar.update()
        if self._task is not None:
            self.is_stopped |= self._task.call_on_fit_task_end(
                **self._arguments, reconstruction_attributes=lambda: self._attributes(state)
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        if self._fit is not None and failure is None:
            self._fit.call_on_fit_task_end(**self._arguments, reconstruction_attributes={})
