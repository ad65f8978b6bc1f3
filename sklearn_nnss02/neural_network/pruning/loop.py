"""The pruning loop: prune and retrain round by round, and choose the round to keep."""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_nnss02._core.callbacks import Progress
from sklearn_nnss02.neural_network.network import Network, Samples
from sklearn_nnss02.neural_network.pruners import PruningCallback
from sklearn_nnss02.neural_network.training.loop import retrain
from sklearn_nnss02.neural_network.training.solvers import Settings, new_memory
from sklearn_nnss02.objective import losses

# A rise is severe if, beyond `tol`, it is this share of a constant prediction's loss (or of the
# score's gain over that prediction), and it has lasted for so many rounds.
_SEVERE_SHARE, _SEVERE_ROUNDS = 0.1, 3
# A few validation rows favour some poor round by luck, so the training loss counts as so many more.
_TRAINING_ROWS = 25
# An overfitted start is easy to match, so the loss must also be within so many `tol` of the best.
_TOLERANCES_FROM_BEST = 5
# What a round's retraining gets by default: this many steps, in at least this many epochs.
_RETRAIN_STEPS, _RETRAIN_EPOCHS = 600, 9
_RETRAIN_LBFGS_ITERATIONS = 100


class Judge(NamedTuple):
    """What rounds are compared on. Without held-out rows it is the training data."""

    samples: Samples
    is_held_out: bool
    default_score: Callable[[np.ndarray, Samples], float]
    scorer: Callable[[Network], float] | None

    @property
    def trust(self) -> float:
        """The validation loss's share in the error."""
        return len(self.samples.weight) / (len(self.samples.weight) + _TRAINING_ROWS)

    def measure(self, network: Network) -> dict[str, Any]:
        outputs = network.outputs(self.samples.X)
        score = self.scorer(network) if self.scorer else self.default_score(outputs, self.samples)
        return {"validation_loss": network.error(self.samples, outputs), "validation_score": score}

    def error(self, record: dict[str, Any]) -> float:
        if self.scorer:
            return -record["validation_score"]
        return self.trust * record["validation_loss"] + (1 - self.trust) * record["train_loss"]


def prune_and_retrain(
    network: Network,
    samples: Samples,
    settings: Settings,
    pruner: PruningCallback,
    judge: Judge,
    n_dense: int,
    seed: int,
    progress: Progress,
) -> tuple[Network, dict[str, np.ndarray]]:
    """Return the network to keep and the history. `sparsity` is a share of `n_dense` weights."""
    settings = settings._replace(max_iter=_retrain_iter(pruner, settings, len(samples.weight)))
    network.decay = settings.alpha * settings.penalty_scale(samples)
    records = [_record(network, samples, judge)]
    tolerance, severe = _thresholds(network, samples, pruner, judge, records[0])
    acceptable = judge.error(records[0]) + tolerance
    target = max(1, round((1 - pruner.sparsity) * n_dense)) if pruner.sparsity is not None else 1
    # Below this training loss a rise is overfitting, which more pruning cures.
    underfit = max(records[0]["train_loss"], records[0]["validation_loss"])
    kept, chosen, n_severe = network, 0, 0
    while network.n_weights > target and n_severe < _SEVERE_ROUNDS and not progress.is_stopped:
        smaller = _pruned(network, samples, pruner, network.n_weights - target)
        if smaller is None:
            _warn_if_short(pruner, network, target)
            break
        network, memory = smaller, new_memory(seed + len(records))
        progress.begin("pruning round")
        retrain(network, samples, settings, memory, judge.samples if judge.is_held_out else None)
        records.append(_record(network, samples, judge))
        error = judge.error(records[-1])
        if pruner.sparsity is not None or error <= acceptable:
            kept, chosen = network, len(records) - 1
        if judge.scorer is None:
            acceptable = min(acceptable, error + _TOLERANCES_FROM_BEST * judge.trust * tolerance)
        is_severe = error > severe and records[-1]["train_loss"] > underfit
        n_severe = n_severe + 1 if pruner.sparsity is None and is_severe else 0
        progress.end(network, weights=network.n_weights, validation=records[-1]["validation_loss"])
    history = {key: np.array([record[key] for record in records]) for key in records[0]}
    return kept, history | {"selected": np.arange(len(records)) == chosen}


def _retrain_iter(pruner: PruningCallback, settings: Settings, n_rows: int) -> int:
    if pruner.retrain_iter is not None:
        return pruner.retrain_iter
    if settings.solver == "lbfgs":
        return min(settings.max_iter, _RETRAIN_LBFGS_ITERATIONS)
    n_steps = math.ceil(n_rows / settings.rows_per_step(n_rows))
    return min(settings.max_iter, max(_RETRAIN_EPOCHS, _RETRAIN_STEPS // n_steps))


def _pruned(
    network: Network, samples: Samples, pruner: PruningCallback, limit: int
) -> Network | None:
    """Return a smaller copy, or None if the pruner removes nothing or cuts the last path."""
    copy = network.compacted()
    pruner.prune(copy, samples, limit)
    copy = copy.compacted()
    return copy if copy.n_weights > 0 and copy.mask.sum() < network.mask.sum() else None


def _warn_if_short(pruner: PruningCallback, network: Network, target: int) -> None:
    if pruner.sparsity is not None:
        warnings.warn(
            f"Pruning stopped at {network.n_weights} weights, short of the {target} that sparsity="
            f"{pruner.sparsity} asks for: the next round removed none or disconnected the network.",
            ConvergenceWarning,
            stacklevel=2,
        )


def _record(network: Network, samples: Samples, judge: Judge) -> dict[str, Any]:
    return {
        "n_weights": network.n_weights,
        "n_parameters": int(network.mask.sum()),
        "n_inputs": int(network.masks[0].any(axis=1).sum()),
        "n_hidden": sum(network.sizes[1:-1]),
        "train_loss": network.error(samples),
        **judge.measure(network),
    }


def _thresholds(
    network: Network, samples: Samples, pruner: PruningCallback, judge: Judge, first: dict[str, Any]
) -> tuple[float, float]:
    """Return `tol` in the error's units, and the error that counts as severe."""
    unpruned = judge.error(first)
    gain = abs(judge.error(_record(_constant(network, samples), samples, judge)) - unpruned)
    if not math.isfinite(gain):
        raise ValueError(
            "The pruner cannot judge the network: its score on the validation data is not finite. "
            "Give it more validation data, or another scoring."
        )
    if judge.scorer:
        return pruner.tol, unpruned + pruner.tol + _SEVERE_SHARE * gain
    # On a faint signal, one point of explained deviance would be all that there is.
    tolerance = pruner.tol * min(unpruned + gain, 5 * gain)
    return tolerance, unpruned + tolerance + _SEVERE_SHARE * (unpruned + gain)


def _constant(network: Network, samples: Samples) -> Network:
    """Return a network without weights that predicts the mean target."""
    constant = network.compacted()
    constant.parameters[:] = 0
    mean = np.average(samples.target, axis=0, weights=samples.weight)
    if network.loss.kind in (losses.LOGISTIC, losses.MULTINOMIAL, losses.POISSON):
        # The floor keeps a class that never occurs finite.
        odds = mean / (1 - mean + 1e-12) if network.loss.kind == losses.LOGISTIC else mean
        constant.intercepts[-1][:] = np.log(odds + 1e-12)
    elif network.loss.kind == losses.SQUARED:  # robust targets are centred on their median
        constant.intercepts[-1][:] = mean
    return constant
