"""Draws the README's picture: python examples/readme.py docs/slope.png"""

import itertools
import sys

import slopewise as sw

model = sw.FunctionalSGDRegressor(grid=sw.datasets.GRID, domain=(0, 1), random_state=0)
for X, y in itertools.islice(sw.datasets.stream(1000, random_state=0), 20):
    model.partial_fit(X, y)
ax = model.plot()
ax.plot(sw.datasets.GRID, sw.datasets.true_slope("bumps"), "k:", label="true slope")
ax.legend(frameon=False, fontsize="small")
ax.figure.set_size_inches(7, 3.2)
ax.figure.savefig(sys.argv[1], dpi=100)
