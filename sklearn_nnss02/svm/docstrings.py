"""The parts of the class docstrings that the classifier and the regressor share."""

from sklearn_nnss02._core.docstrings import shared_docs

_PARAMETERS = """\
C : float, default=1.0
    The weight of the loss. Infinity gives a hard margin, which allows no loss.
alpha : float or None, default=None
    The weight of the regulariser. When set, it replaces `C` by 1/α, and 0 gives a hard margin.
kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
    x·z, (γ x·z + coef0)^degree, exp(−γ‖x − z‖²) or tanh(γ x·z + coef0). With "precomputed",
    X holds kernel values against the training rows. A callable maps two collections of rows
    to their kernel matrix.
degree : int, default=3
    The degree of the polynomial kernel.
gamma : {"scale", "auto"} or float, default="scale"
    γ. "scale" is 1 / (n_features · variance of X), with rows counted by their sample weight,
    and "auto" is 1 / n_features.
coef0 : float, default=0.0
    The constant of the polynomial and sigmoid kernels.
fit_intercept : bool, default=True
    Whether there is a bias b.
solver : {"auto", "cvxopt", "smo"}, default="auto"
    "smo" is sequential minimal optimisation. "cvxopt" is an interior-point method that solves
    to rounding and needs a positive semidefinite kernel. "auto" starts with SMO and hands
    over to cvxopt where that is quicker or more exact.
tol : float, default=1e-3
    The largest violation of the optimality conditions, in float64. It is at most 1e-6 for
    a hard margin.
max_iter : int, default=-1
    The most iterations for one machine. With −1, a solver stops only when it has converged or
    has stalled.
cache_size : float, default=200
    The megabytes of kernel values to hold.
shrinking : bool, default=True
    Accepted as in scikit-learn. Working sets always leave settled rows out.
n_jobs : int or None, default=None
    The threads for fitting and predicting. None uses as many as BLAS may. The result does not
    depend on it.
verbose : bool or int, default=False
    Whether to print how the solver ended."""

_ATTRIBUTES = """\
support_ : ndarray of shape (n_SV,)
    The indices of the support vectors in the X that was given.
support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
    The support vectors, in float32 if a dense X was. Empty for a precomputed or callable kernel.
gamma_ : float
    The γ that was used.
solver_ : str
    "cvxopt" if it finished any machine, else "smo".
duality_gap_ : float
    (primal − dual) / primal, of the worst machine: F is within this share of its minimum.
fit_status_ : int
    0 if the fit reached `tol`, else 1.
shape_fit_ : tuple of int
    The shape of the training data.
n_features_in_ : int
    The number of features seen in `fit`.
feature_names_in_ : ndarray of shape (n_features,)
    The column names seen in `fit`, if they were all strings."""

with_shared_docs = shared_docs(parameters=_PARAMETERS, attributes=_ATTRIBUTES)
