"""The ``slopewise`` command. Commands import their work when they run, so that ``--help`` answers at once."""

from slopewise.cli.commands import main

__all__ = ["main"]
