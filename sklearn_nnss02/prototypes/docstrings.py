"""The parts of the docstrings that the LVQ classes have in common."""

from sklearn_nnss02._core.docstrings import shared_docs

_INITIAL = """\
initial_prototypes : array-like, dict or None, default=None
    Prototypes to start from, in the units of X: a dict from each label to its rows, or one array
    in the order of ``classes_`` with ``prototypes_per_class`` rows each. None clusters the
    rows of each class."""

_PARTS = {
    "initial": _INITIAL,
    "prototypes": f"""\
prototypes_per_class : int, list or dict, default=3
    For all classes, in the order of ``classes_``, or by label. A class with fewer distinct rows
    gets fewer.
{_INITIAL}""",
    "hebbian": """\
learning_rate : float in (0, 1] or None, default=None
    ε at the start; it then falls linearly. None means 0.03.
max_iter : int or None, default=None
    The number of epochs. None means 30, and fewer for many rows.""",
    "descent": """\
beta : float, default=20.0
    The sigmoid's steepness. The larger it is, the more only rows near a border count.
solver : {"auto", "lbfgs", "adam", "sgd"}, default="auto"
    ``"auto"`` is L-BFGS up to 10,000 rows and Adam on minibatches above. ``"sgd"`` makes a Hebbian
    step for each row, as ``partial_fit`` always does.
learning_rate : float or None, default=None
    The prototypes' step size at the start of Adam or SGD; it then falls linearly. None
    scales it to the data.
max_iter : int or None, default=None
    The most iterations of L-BFGS (None means 100), or the number of epochs (None means 30, and
    fewer for many rows).
tol : float, default=1e-4
    L-BFGS stops once its last five iterations have each gained less than this on average. For
    :class:`LGMLVQ` the default is 1e-3.""",
    "relevance_learning_rate": """\
relevance_learning_rate : float or None, default=None
    The metric's step size in Adam or SGD. None scales it to the data. With any solver, 0 fixes
    the metric.""",
    "n_components": """\
n_components : int or None, default=None
    The rank r of Ω, at most the number of features that vary. None means full rank up to 200
    features, and 32 above.""",
    "common": """\
standardize : bool, default=True
    Whether distances are measured in standard deviations of each feature.
use_priors : bool, default=True
    Whether to train with all classes weighted alike, and add the log class priors to the scores.
    False trains on the rows as they are, and predicts by the closest prototype alone.
shuffle : bool, default=True
    Whether each epoch visits the rows in a new random order.
class_weight : dict, "balanced" or None, default=None
    Factors on the weights of each class's rows, and thereby on its prior.
random_state : int, RandomState or None, default=None
    Seeds the shuffling. The starting prototypes and L-BFGS use no random numbers.""",
    "attributes": """\
prototypes_ : ndarray of shape (n_prototypes, n_features)
    The prototypes, in the units of X.
prototype_labels_ : ndarray of shape (n_prototypes,)
    Each prototype's class.
relevances_ : ndarray of shape (n_features,)
    Each standardised feature's share of the distance. They sum to 1, and a constant feature has 0.
feature_importances_ : ndarray of shape (n_features,)
    The same as ``relevances_``.
mean_, scale_ : ndarray of shape (n_features,)
    The metric acts on ``(X - mean_) / scale_``.
temperature_ : float
    The score of class c is (d − d_c)/(d + d_c)/``temperature_`` + ``class_log_prior_[c]``, where
    d_c is the squared distance to its closest prototype and d the least of all.
classes_, class_count_, class_prior_, class_log_prior_ : ndarray of shape (n_classes,)
    The labels, their summed sample weights, their shares after ``class_weight``, and the term
    in their scores.
n_iter_, n_samples_seen_, n_features_in_ : int
    The numbers of iterations or epochs, of rows with non-zero weight, and of features.
feature_names_in_ : ndarray of shape (n_features,)
    The column names, if X had any.""",
}

with_shared_docs = shared_docs(**_PARTS)
