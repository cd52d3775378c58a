"""Draw the manual's first picture: python examples/before_after.py docs/images/before-after.png"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import nearwise as nw

X, y = load_digits(return_X_y=True)
alike = np.isin(y, [3, 5, 8, 9])
X, y = X[alike], y[alike]
metric = nw.AutoMetric(n_components=2).fit(X[::2], y[::2]).metric_
figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
nw.plot.projection(metric, X[1::2], y[1::2], axes=axes)
figure.suptitle("Handwritten digits that the metric never saw, in two dimensions")
figure.savefig(sys.argv[1], dpi=100)
