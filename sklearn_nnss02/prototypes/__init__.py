"""Prototype models: the LVQ classifiers, rules extracted from them, and the self-organising map."""

from sklearn_nnss02.prototypes.glvq import GLVQ, GRLVQ
from sklearn_nnss02.prototypes.gmlvq import GMLVQ, LGMLVQ
from sklearn_nnss02.prototypes.lvq import LVQ, RLVQ, DynamicLVQ
from sklearn_nnss02.prototypes.som import SelfOrganizingMap
from sklearn_nnss02.prototypes.tree import PrototypeTreeClassifier

__all__ = [
    "GLVQ",
    "GMLVQ",
    "GRLVQ",
    "LGMLVQ",
    "LVQ",
    "RLVQ",
    "DynamicLVQ",
    "PrototypeTreeClassifier",
    "SelfOrganizingMap",
]
