"""scikit-learn compatible estimators that minimise F(w) = L(w) + α·R(w)."""

# General linear models
from sklearn_nnss02.glm import RegularizedGLM as RegularizedGLM
from sklearn_nnss02.glm import RegularizedGLMRegressor as RegularizedGLMRegressor

# Networks
from sklearn_nnss02.neural_network import MagnitudePruner as MagnitudePruner
from sklearn_nnss02.neural_network import MLPClassifier as MLPClassifier
from sklearn_nnss02.neural_network import MLPRegressor as MLPRegressor
from sklearn_nnss02.neural_network import OBDPruner as OBDPruner
from sklearn_nnss02.neural_network import OBSPruner as OBSPruner
from sklearn_nnss02.neural_network import PruningCallback as PruningCallback
from sklearn_nnss02.neural_network import SkeletonizationPruner as SkeletonizationPruner

# Prototypes
from sklearn_nnss02.prototypes import GLVQ as GLVQ
from sklearn_nnss02.prototypes import GMLVQ as GMLVQ
from sklearn_nnss02.prototypes import GRLVQ as GRLVQ
from sklearn_nnss02.prototypes import LGMLVQ as LGMLVQ
from sklearn_nnss02.prototypes import LVQ as LVQ
from sklearn_nnss02.prototypes import RLVQ as RLVQ
from sklearn_nnss02.prototypes import DynamicLVQ as DynamicLVQ
from sklearn_nnss02.prototypes import PrototypeTreeClassifier as PrototypeTreeClassifier
from sklearn_nnss02.prototypes import SelfOrganizingMap as SelfOrganizingMap

# Support vector machines
# Prototypes
# General linear models
from sklearn_nnss02.svm import KernelSVC as KernelSVC
from sklearn_nnss02.svm import KernelSVR as KernelSVR

__version__ = "0.1.0"
