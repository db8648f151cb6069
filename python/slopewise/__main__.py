"""Runs the command line as ``python -m slopewise``."""

from slopewise.cli import main

if __name__ == "__main__":
    main(prog_name="slopewise")
