"""The compiled training loop.

A step has two phases. First each *part* of the batch's rows goes forward and back through the
network. Then each *block* of a layer's weights gets its gradient and its update, while it is in
the cache. The tasks of one phase are independent, so threads can share them.

A *level* is a set of units, from the inputs (0) to the outputs; layer l joins levels l and l + 1.
"""

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.processor import (
    flush_denormals,
    increment,
    observe,
    restore_mode,
)
from sklearn_nnss02._core.products import (
    apply_weights,
    multiply,
    multiply_packed,
    panel_size,
    transpose,
)
from sklearn_nnss02._core.simd import as_matrix, combine_rows
from sklearn_nnss02.neural_network.activations import activate, scale_by_slope
from sklearn_nnss02.neural_network.training import noise
from sklearn_nnss02.neural_network.training.job import (
    ADAM,
    NESTEROV,
    SUM_GRADIENTS,
    Model,
    Noise,
    Plan,
    Rows,
    Rule,
)
from sklearn_nnss02.objective.losses import loss_and_gradient
from sklearn_nnss02.optimize.first_order import adam_rate, adam_step, momentum_step

# These kernels only borrow arrays, and counting references to them would take a third of a small
# step. Python never calls them, and an entry point for it would double their compilation.
_task = jit(_nrt=False, no_cpython_wrapper=True)
_FEW_UNITS = 10


@jit(_nrt=False)
def run_steps(
    model: Model,
    terms: Noise | None,
    rows: Rows,
    plan: Plan,
    rule: Rule,
    order: np.ndarray,
    seed: int,
    first_step: int,
    counters: np.ndarray,
    totals: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Train on the rows in `order`, adding each task's share of n_rows·F to its entry of `totals`.

    Several threads may run this at once, each with its own `scratch`. They draw tasks from one
    queue, so none ever waits for a thread that has not started. On a busy machine waiting costs
    more than sharing gains, so a thread that has waited long leaves, unless it is the last.
    """
    mode = flush_denormals()
    drawn, finished, surplus = counters[0], counters[1], counters[2]
    n_tasks, n_parts = len(totals), len(totals) - len(plan.blocks)
    current, mass, spins = -1, 1.0, 0
    while spins <= plan.patience or increment(surplus) >= 0:
        step, task = divmod(increment(drawn), n_tasks)
        batch = order[step * plan.batch_size : (step + 1) * plan.batch_size]
        if len(batch) == 0:
            break
        if step != current and rule.method != SUM_GRADIENTS:
            current, mass = step, _mass(rows.weight, batch)
        spins = 0
        while observe(finished) < step * n_tasks + (0 if task < n_parts else n_parts):
            spins += 1
        if task < n_parts:
            start, key = (
                task * plan.part_size,
                noise.draw(noise.draw(seed, first_step + step), task),
            )
            part = batch[start : start + plan.part_size]
            value = _propagate(model, terms, rows, plan, part, start, mass, key, scratch)
        else:
            block = plan.blocks[task - n_parts]
            _block_gradient(model, rows, plan, batch, block, scratch)
            value = _update(model, rule, block, model.alpha / mass, first_step + step + 1, scratch)
        totals[task] += value * (1 if rule.method == SUM_GRADIENTS else len(batch))
        increment(finished)
    restore_mode(mode)


@_task
def _mass(weight: np.ndarray, batch: np.ndarray) -> float:
    total = 0.0
    for row in batch:
        total += weight[row]
    return total


@jit(inline="always")  # each level of calls compiles all that lies below it once more
def _propagate(
    model: Model,
    terms: Noise | None,
    rows: Rows,
    plan: Plan,
    part: np.ndarray,
    position: int,
    mass: float,
    seed: int,
    scratch: np.ndarray,
) -> float:
    """Fill in the outputs and deltas of a part that starts at `position`, and return its loss."""
    first, count = plan.n_copies * position, plan.n_copies * len(part)
    if not plan.stays_sparse:
        inputs = as_matrix(plan.outputs, first * model.sizes[0], count, model.sizes[0])
        _gather(rows, part, inputs)
        if terms is not None and terms.curvature:
            noise.add_probes(inputs, terms.probe_sizes, seed)
    _forward(model, terms, rows, plan, part, first, seed, scratch)
    n_outputs = model.sizes[-1]
    start = plan.level_starts[-1] + first * n_outputs
    outputs = as_matrix(plan.outputs, start, count, n_outputs)
    deltas = as_matrix(plan.deltas, start, count, n_outputs)
    value = _output_deltas(model, terms, rows, part, mass, outputs, deltas, scratch)
    _backward(model, terms, plan, first, count, scratch)
    return value


@_task
def _gather(rows: Rows, part: np.ndarray, inputs: np.ndarray) -> None:
    for i, row in enumerate(part):
        line = inputs[i]
        if len(rows.dense):
            for j in range(len(line)):
                line[j] = rows.dense[row, j]
        else:
            for j in range(len(line)):
                line[j] = 0
            for entry in range(rows.indptr[row], rows.indptr[row + 1]):
                line[rows.indices[entry]] += rows.values[entry]


@_task
def _forward(
    model: Model,
    terms: Noise | None,
    rows: Rows,
    plan: Plan,
    part: np.ndarray,
    first: int,
    seed: int,
    scratch: np.ndarray,
) -> None:
    count, n_layers = plan.n_copies * len(part), len(model.sizes) - 1
    for layer in range(n_layers):
        n_in, n_out = model.sizes[layer], model.sizes[layer + 1]
        weights = as_matrix(model.parameters, model.layer_starts[layer], n_in + 1, n_out)
        start = plan.level_starts[layer + 1] + first * n_out
        out = as_matrix(plan.outputs, start, count, n_out)
        if layer == 0 and plan.stays_sparse:
            for i, row in enumerate(part):
                for j in range(n_out):
                    out[i, j] = weights[n_in, j]
                low, high = rows.indptr[row], rows.indptr[row + 1]
                combine_rows(rows.values, rows.indices, low, high, weights, out, i)
        else:
            inputs = as_matrix(plan.outputs, plan.level_starts[layer] + first * n_in, count, n_in)
            if panel_size(count, n_in, n_out):
                multiply_packed(inputs, weights[:n_in], weights[n_in], out, scratch)
            else:
                apply_weights(inputs, weights[:n_in], weights[n_in], out)
        if layer < n_layers - 1:
            hidden = plan.outputs[start : start + count * n_out]
            activate(model.activation, hidden)
            if terms is not None and terms.dropout:
                noise.drop_units(hidden, terms.dropout, noise.draw(seed, -layer - 1), plan.n_copies)


@_task
def _output_deltas(
    model: Model,
    terms: Noise | None,
    rows: Rows,
    part: np.ndarray,
    mass: float,
    outputs: np.ndarray,
    deltas: np.ndarray,
    scratch: np.ndarray,
) -> float:
    n_rows, n_outputs = len(part), outputs.shape[1]
    size = n_outputs * n_rows
    raw = as_matrix(scratch, 0, n_outputs, n_rows)
    target = as_matrix(scratch, size, n_outputs, n_rows)
    gradient = as_matrix(scratch, 2 * size, n_outputs, n_rows)
    weight = scratch[3 * size : 3 * size + n_rows]
    for i, row in enumerate(part):
        weight[i] = rows.weight[row] / mass
        for k in range(n_outputs):
            target[k, i] = rows.target[row, k]
    transpose(outputs[:n_rows], raw)
    value = loss_and_gradient(model.loss, raw, target, weight, gradient)
    transpose(gradient, deltas[:n_rows])
    if terms is not None and terms.curvature:
        value += noise.curvature_penalty(outputs, weight, terms.curvature, deltas)
    return value


@_task
def _backward(
    model: Model, terms: Noise | None, plan: Plan, first: int, count: int, scratch: np.ndarray
) -> None:
    for layer in range(len(model.sizes) - 2, 0, -1):
        n_in, n_out = model.sizes[layer], model.sizes[layer + 1]
        weights = as_matrix(model.parameters, model.layer_starts[layer], n_in, n_out)
        above = as_matrix(plan.deltas, plan.level_starts[layer + 1] + first * n_out, count, n_out)
        start = plan.level_starts[layer] + first * n_in
        _multiply_transposed(above, weights, as_matrix(plan.deltas, start, count, n_in), scratch)
        stop = start + count * n_in
        outputs, deltas = plan.outputs[start:stop], plan.deltas[start:stop]
        if terms is not None and terms.dropout:
            noise.scale_by_dropped_slope(model.activation, outputs, deltas, terms.dropout, scratch)
        else:
            scale_by_slope(model.activation, outputs, deltas)


@jit(inline="always")
def _multiply_transposed(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, scratch: np.ndarray
) -> None:
    """Set `out` to left @ right.T, turning whichever is much smaller: `right`, or the other two."""
    turns_right = right.size < 2 * (left.size + out.size)
    kept, turned = (left, right) if turns_right else (right, left)
    flipped = as_matrix(scratch, 0, turned.shape[1], len(turned))
    product = out if turns_right else as_matrix(scratch, turned.size, len(right), len(left))
    transpose(turned, flipped)
    multiply(kept, flipped, scratch[:0], product)
    if not turns_right:
        transpose(product, out)


@_task
def _block_gradient(
    model: Model, rows: Rows, plan: Plan, batch: np.ndarray, block: np.ndarray, gradient: np.ndarray
) -> None:
    """Write the loss's gradient by the block's weights to the start of `gradient`."""
    layer, low, high = block[0], block[1], block[2]
    n_in, n_out, count = model.sizes[layer], model.sizes[layer + 1], plan.n_copies * len(batch)
    deltas = as_matrix(plan.deltas, plan.level_starts[layer + 1], count, n_out)
    out = as_matrix(gradient, 0, high - low, n_out)
    if low == n_in:
        multiply(as_matrix(plan.ones, 0, 1, count), deltas, out[0, :0], out)
    elif layer == 0 and plan.stays_sparse:
        for i in range(out.size):
            gradient[i] = 0
        for i, row in enumerate(batch):
            for entry in range(rows.indptr[row], rows.indptr[row + 1]):
                if low <= rows.indices[entry] < high:
                    place, value = (rows.indices[entry] - low) * n_out, rows.values[entry]
                    line = gradient[place : place + n_out]
                    delta = plan.deltas[plan.level_starts[1] + i * n_out :]
                    for j in range(n_out):
                        line[j] += value * delta[j]
    elif n_out <= _FEW_UNITS:  # the transposed product fills the vectors
        inputs = as_matrix(plan.outputs, plan.level_starts[layer] + low, count, n_in)
        flipped = as_matrix(gradient, out.size, n_out, high - low)
        multiply(deltas.T, inputs, out[0, :0], flipped)
        transpose(flipped, out)
    else:
        inputs = as_matrix(plan.outputs, plan.level_starts[layer], count, n_in)
        multiply(inputs[:, low:high].T, deltas, out[0, :0], out)


@_task
def _update(
    model: Model, rule: Rule, block: np.ndarray, decay: float, step: int, gradient: np.ndarray
) -> float:
    """Move the block's weights along `gradient` plus weight decay, and return that penalty."""
    layer, real = block[0], gradient.dtype.type
    start = model.layer_starts[layer] + block[1] * model.sizes[layer + 1]
    stop = model.layer_starts[layer] + block[2] * model.sizes[layer + 1]
    weights, mask = model.parameters[start:stop], model.mask[start:stop]
    first, second = rule.moments[0][start:stop], rule.moments[-1][start:stop]
    pull, square = real(decay if block[1] < model.sizes[layer] else 0), real(0)
    for i in range(len(weights)):
        square += weights[i] * weights[i]
        gradient[i] += pull * weights[i]
    for i in range(len(mask)):
        gradient[i] = gradient[i] if mask[i] else real(0)
    if rule.method == ADAM:
        rate = adam_rate(rule.rate, step, rule.beta_1, rule.beta_2)
        adam_step(weights, gradient, first, second, rate, rule.beta_1, rule.beta_2, rule.epsilon)
    elif rule.method == SUM_GRADIENTS:
        for i in range(len(first)):
            first[i] += gradient[i]
    else:
        momentum_step(weights, gradient, first, rule.rate, rule.beta_1, rule.method == NESTEROV)
    return 0.5 * pull * square
