"""The parameters and attributes that the classifier and the regressor have in common."""

from sklearn_nnss02._core.docstrings import shared_docs

_PARAMETERS = """\
hidden_layer_sizes : int or sequence of int, default=(100,)
    The number of units in each hidden layer. With () the inputs feed the outputs directly.
activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
    The hidden units' function.
solver : {"adam", "sgd", "lbfgs"}, default="adam"
    Minibatch descent by Adam or with momentum, or full-batch L-BFGS, which suits small data.
alpha : float or "evidence", default=0.0001
    The weight decay. "evidence" chooses it from the training data, by MacKay's framework.
batch_size : int or "auto", default="auto"
    The rows of a step; "auto" is 200.
learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
    How "sgd" lowers its rate: never, as ``t_ ** -power_t``, or to a fifth when it stalls.
learning_rate_init : float, default=0.001
    The first learning rate.
power_t : float, default=0.5
    The exponent of "invscaling".
max_iter : int, default=200
    The most epochs, or iterations of L-BFGS.
shuffle : bool, default=True
    Whether each epoch has a new order of rows.
random_state : int, RandomState or None, default=None
    Seeds the first weights, the order of rows, the validation split and dropout.
tol : float, default=1e-4
    A smaller fall of the loss is no progress. L-BFGS stops when no gradient entry is larger.
verbose : bool, default=False
    Whether to show a progress bar.
warm_start : bool, default=False
    Whether `fit` goes on from the fitted weights and the solver's state.
momentum : float, default=0.9
    The momentum of "sgd".
nesterovs_momentum : bool, default=True
    Whether that momentum is Nesterov's.
early_stopping : bool, default=False
    Whether to stop when the validation loss stalls, and go back to its lowest point. A `pruner`
    implies it.
validation_fraction : float, default=0.1
    The share of rows held out for that, unless `fit` gets ``X_val``. If this makes fewer than two
    rows, the training data stand in.
beta_1 : float, default=0.9
    Adam's decay of the mean gradient.
beta_2 : float, default=0.999
    Adam's decay of the mean squared gradient.
epsilon : float, default=1e-8
    What Adam adds to its denominator.
n_iter_no_change : int, default=10
    The epochs without progress after which training stops.
max_fun : int, default=15000
    The most evaluations of the loss by L-BFGS.
pruner : PruningCallback or None, default=None
    Prunes the trained network.
dropout : float, default=0.0
    The chance that a hidden unit is left out for a training row.
curvature : float, default=0.0
    The weight of a penalty on the outputs' second derivative, which favours smooth functions.
dtype : {"float32", "float64"}, default="float32"
    The precision of training and of the weights. NumPy's types of these names work too."""

_ATTRIBUTES = """\
coefs_ : list of ndarray
    Each layer's (n_in, n_out) weights. After pruning, dead neurons are gone, and the arrays are
    read-only if a layer is stored sparse; assign a new list to change them.
intercepts_ : list of ndarray
    Each layer's biases.
n_weights_ : int
    The number of connections left, biases apart.
pruning_history_ : dict of ndarray or None
    One entry for the unpruned network and one for each round, under "n_weights", "n_parameters"
    (with biases), "n_inputs", "n_hidden", "train_loss", "validation_loss", "validation_score" (the
    pruner's `scoring`, or else that of `score`) and "selected" (true for the network kept).
alpha_ : float
    The weight decay that was used.
log_evidence_ : float
    With ``alpha="evidence"``, the log marginal likelihood before any pruning.
n_effective_params_ : float
    With ``alpha="evidence"``, the number of weights that the data determine.
loss_ : float
    The objective in the epoch whose weights were kept, before any pruning.
best_loss_ : float or None
    The least of `loss_curve_`; None with a validation set.
loss_curve_ : list of float
    The objective in each epoch.
validation_loss_curve_ : list of float or None
    The mean loss on the validation set after each epoch.
validation_scores_ : list of float or None
    The score on the validation set after each epoch.
best_validation_score_ : float or None
    That score in the epoch whose weights were kept.
n_iter_ : int
    The epochs or iterations of the last call, without retraining.
t_ : int
    The number of rows that a stochastic solver has seen.
n_layers_ : int
    The number of levels of units, with inputs and outputs.
n_outputs_ : int
    The number of output units.
out_activation_ : str
    Their function: "softmax", "logistic", "identity" or "exp".
n_features_in_ : int
    The number of features.
feature_names_in_ : ndarray of str
    Their names, if X had any."""

with_shared_docs = shared_docs(parameters=_PARAMETERS, attributes=_ATTRIBUTES)
