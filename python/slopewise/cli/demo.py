"""The ``demo`` command."""

from itertools import islice
from pathlib import Path

import click
from matplotlib.figure import Figure

import slopewise as sw
from slopewise.base.atomic import replace_atomically
from slopewise.cli.outputs import check_outputs
from slopewise.display.plots import legend_above

_CHUNKS, _CHUNK_SIZE = 50, 1000


def run(output: Path) -> None:
    """Streams simulated curves through SGD, and draws the estimate over the true slope."""
    check_outputs([output], inputs=[])
    grid = sw.datasets.GRID
    model = sw.FunctionalSGDRegressor(grid=grid, domain=(0, 1), random_state=0)
    click.echo(f"Streaming {_CHUNKS * _CHUNK_SIZE:,} simulated curves, {_CHUNK_SIZE:,} at a time.\n")
    for X, y in islice(sw.datasets.stream(_CHUNK_SIZE, slope="bumps", random_state=0), _CHUNKS):
        model.partial_fit(X, y)
    click.echo(f"{model.summary()}\n")

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    ax = sw.plots.slope(model, ax=figure.subplots())
    ax.plot(grid, sw.datasets.true_slope("bumps"), "k--", linewidth=1, label="true slope")
    legend_above(ax)
    with replace_atomically(output) as file:
        figure.savefig(file, format=output.suffix.removeprefix(".") or "png", dpi=150)
    click.echo(f"Wrote the plot to {output}.")
