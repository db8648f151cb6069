"""Draws the README's picture: python examples/readme.py docs/slope.png"""

import itertools
import sys

import slopewise as sw
from slopewise.display.plots import legend_above

model = sw.FunctionalSGDRegressor(grid=sw.datasets.GRID, domain=(0, 1), random_state=0)
for X, y in itertools.islice(sw.datasets.stream(1000, random_state=0), 20):
    model.partial_fit(X, y)
ax = model.plot()
ax.plot(sw.datasets.GRID, sw.datasets.true_slope("bumps"), "k:", label="true slope")
legend_above(ax)
ax.figure.set_size_inches(8, 4.4)
ax.figure.savefig(sys.argv[1], dpi=100)
