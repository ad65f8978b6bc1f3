"""
A map of handwritten digits
===========================

The map never sees the labels, yet images of the same digit gather in regions. The U-matrix shows
the borders between the regions, and each unit's prototype is itself an image.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from sklearn_nnss02 import SelfOrganizingMap
from sklearn_nnss02.plotting import UMatrixDisplay

X, y = load_digits(return_X_y=True)
som = SelfOrganizingMap((12, 12), final_sigma=0.7, refine=False, random_state=0).fit(X)
print(f"Quantisation error: {som.quantization_error(X):.1f}")
print(f"Topographic error: {som.topographic_error(X):.1%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5.5), layout="constrained")
UMatrixDisplay.from_estimator(som, X, y, ax=left)
tiles = np.pad(som.prototypes_.reshape(12, 12, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)])
right.imshow(np.hstack(np.hstack(tiles)), cmap="gray_r")
right.set(title="Prototypes", xticks=[], yticks=[])
plt.show()
