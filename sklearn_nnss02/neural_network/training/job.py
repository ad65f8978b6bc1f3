"""What the compiled training loop is given."""

from typing import NamedTuple

import numpy as np

from sklearn_nnss02.objective.losses import Loss

ADAM, MOMENTUM, NESTEROV, SUM_GRADIENTS = range(4)


class Model(NamedTuple):
    """A network and the terms of its objective."""

    sizes: np.ndarray
    layer_starts: np.ndarray
    parameters: np.ndarray
    mask: np.ndarray  # empty if nothing is pruned
    activation: int
    loss: Loss
    alpha: float


class Noise(NamedTuple):
    """The random regularisers. Where None stands for them, their code is not compiled."""

    dropout: float
    curvature: float
    probe_sizes: np.ndarray


class Rows(NamedTuple):
    """Training data. X is either `dense` or in CSR form, and the other form is empty."""

    dense: np.ndarray
    values: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    target: np.ndarray
    weight: np.ndarray


class Plan(NamedTuple):
    """How a step is cut into tasks, and the buffers that they share."""

    batch_size: int
    part_size: int
    patience: int  # the spins of a wait after which the awaited thread must have lost its core
    n_copies: int  # of each row: three where the curvature is probed
    stays_sparse: bool  # the first layer reads CSR rows; otherwise they are made dense
    blocks: np.ndarray  # layer, first row, end row; a layer's last row is its bias
    level_starts: np.ndarray
    outputs: np.ndarray
    deltas: np.ndarray
    ones: np.ndarray


class Rule(NamedTuple):
    """An update rule and its state. `SUM_GRADIENTS` only adds the gradients to moments[0]."""

    method: int
    moments: np.ndarray
    rate: float = 0.0
    beta_1: float = 0.0  # or the momentum
    beta_2: float = 0.0
    epsilon: float = 0.0
