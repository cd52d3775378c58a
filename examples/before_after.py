"""Draw the README's picture: python examples/before_after.py docs/images/before-after.png"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

import nearwise as nw

wine = load_wine()
X, y = wine.data, wine.target_names[wine.target]
metric = nw.AutoMetric().fit(X[::2], y[::2]).metric_
figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
nw.plot.projection(metric, X[1::2], y[1::2], axes=axes)
figure.suptitle("Wines that the metric never saw, coloured by cultivar")
figure.savefig(sys.argv[1], dpi=100)
