import numpy as np
import pytest

from sklearn_nnss02._core.fitting import fit_method
from sklearn_nnss02._core.jit import jit


@jit
def slow_pair(n_steps):
    total = 0.0
    for step in range(n_steps):
        total = np.sin(total + step)
    return np.full(1, total), np.zeros(1)


class Model:
    @fit_method
    def fit(self, n_steps):
        self.n_steps_ = n_steps
        self.pair_ = slow_pair(n_steps)


def test_ctrl_c_in_a_kernel_stays_an_interrupt_and_keeps_the_old_model(interrupt_after):
    model = Model()
    model.fit(1)
    interrupt_after(0.01)
    with pytest.raises(KeyboardInterrupt):
        model.fit(10**7)
    assert model.n_steps_ == 1
