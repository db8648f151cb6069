"""The commands, their help, and the one place where a failure becomes a message."""

import io
import sys
import warnings
from pathlib import Path
from typing import Any

import click

from slopewise.cli import options


class _Program(click.Group):
    command_class = options.Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        return super().main(*args, windows_expand_args=False, **kwargs)  # we expand patterns, in order

    def invoke(self, ctx: click.Context) -> object:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # As when piped into `head`: click ends quietly.
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(message) from error
        except MemoryError as error:
            raise click.ClickException(f"out of memory; --estimator sgd needs little. {error}") from error
        except (ValueError, ArithmeticError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="slopewise")
def main() -> None:
    """Predict a number from curves, and see which part of the curve matters.

    \b
    Examples:
      slopewise demo
      slopewise fit spectra.csv --response fat --output fat.slopewise --report fat.html
      slopewise update fat.slopewise more.csv
      slopewise validate fat.slopewise test.csv
      slopewise predict fat.slopewise new.csv
    """


@main.command()
@options.files
@click.option("--output", "-o", type=options.OUTPUT, help="Save the model here.")
@options.keep_rows
@options.report
@options.level
@click.option(
    "--checkpoint", type=options.OUTPUT, help="Save progress here. The same command, run again, resumes."
)
@click.option(
    "--checkpoint-every",
    type=click.FloatRange(0),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="The time between checkpoints.",
)
@options.reread
@options.complete
@options.columns
@options.long_tables
@options.series
@options.curves
@options.estimator
@options.dialect
def fit(**settings: Any) -> None:
    """Fit a model to tables, and print its summary.

    FILES are CSV or TSV (gzipped or not), Parquet, Excel or JCAMP-DX files, patterns such as 'logs/*.csv', or
    - for standard input, which is learned as it arrives. A wide table has a curve in each row, in columns
    named like nir_900, nir_902 or just 900, 902. A long table has one reading in each row, and needs --by and
    --along.

    \b
    Examples:
      slopewise fit tecator.csv --response fat --curve absorbance --output fat.slopewise
      slopewise fit spectra.xlsx --response octane --preprocess auto --report octane.html
      slopewise fit 'scans/*.jdx' --join lab.csv --on sample --response protein
      slopewise fit visits.csv --response case --loss logistic --curve cca --group subject
      slopewise fit beijing/*.csv --response PM2.5 --curve O3 --curve WSPM \\
          --by year,month,day,station --along hour --report air.html
      slopewise fit chicago.csv --response deaths --loss poisson --lags temp 21 --nonlinear temp \\
          --smooth date --covariate weekday
      slopewise fit gait.csv --response force --covariate speed --random subject --report gait.html
      slopewise fit visits.csv --response followed --event died --curve bilirubin --by id --along day
    """
    from slopewise.cli import fitting

    fitting.fit(settings)


@main.command()
@options.model
@options.files
@click.option(
    "--keep-rows/--no-keep-rows",
    default=None,
    help="Whether to save training rows with the model.  [default: only if it has them already]",
)
@options.report
@options.level
@options.reread
@options.complete
@options.dialect
def update(**settings: Any) -> None:
    """Add the curves of more files to a saved model.

    The files need the columns that the model was fitted with, in any order. The model changes only if all
    of them can be read. Of a log that has grown, only the new rows are learned. Updates of one model take
    turns, so none is lost.

    \b
    Example:
      slopewise update fat.slopewise more.csv
    """
    from slopewise.cli import fitting

    fitting.update(settings)


@main.command()
@options.model
@options.files
@click.option("--output", "-o", type=options.OUTPUT, help="Write here, and not to standard output.")
@click.option("--id", "ids", metavar="COLUMN", multiple=True, help="Copy this column to the output.")
@options.level
@click.option("--mean", is_flag=True, help="Give the interval for the mean response, not for a new one.")
@click.option(
    "--simultaneous", is_flag=True, help="A curve as the response: give bands that hold all along it."
)
@click.option(
    "--at",
    "times",
    type=click.FloatRange(0),
    metavar="TIME",
    multiple=True,
    help="A Cox model: add the chance of outliving this time.",
)
@options.dialect
def predict(**settings: Any) -> None:
    """Write CSV with a prediction and its interval for each curve.

    There is one line for every curve, empty where it cannot be predicted. Curves from a long table are
    named by their --by columns. The column novel is 1 for a curve unlike the training data, and else 0.
    A response that is a curve has the columns prediction_, lower_ and upper_ for each of its positions.

    \b
    Example:
      slopewise predict fat.slopewise new.csv --id sample > predictions.csv
    """
    from slopewise.cli import predicting

    predicting.predict(settings)


@main.command()
@options.model
@options.files
@click.option("--id", "ids", metavar="COLUMN", multiple=True, help="Name the worst samples by this column.")
@options.level
@options.dialect
def validate(**settings: Any) -> None:
    """Print a model's error, bias and interval coverage on a test set, and its worst samples.

    The files need the response as well as the curves. Given the very files that it was fitted to, the model
    leaves each curve out in turn.

    \b
    Example:
      slopewise validate fat.slopewise test.csv --id sample
    """
    from slopewise.cli import validating

    validating.validate(settings)


@main.command()
@options.model
@click.argument("files", nargs=-1)
@click.option("--output", "-o", type=options.OUTPUT, help="By default, the model's name with .html.")
@options.level
@options.dialect
def report(**settings: Any) -> None:
    """Write a model's report as one self-contained HTML file.

    It shows single rows only if FILES are given: those that it was fitted to, or a test set.

    \b
    Example:
      slopewise report fat.slopewise test.csv --output fat.html
    """
    from slopewise.cli import validating

    validating.report(settings)


@main.command()
@click.option(
    "--output", "-o", type=options.OUTPUT, default="slopewise-demo.png", show_default=True, help="The plot."
)
def demo(output: Path) -> None:
    """Learn a known slope from a simulated stream, and plot it.

    \b
    Example:
      slopewise demo
    """
    from slopewise.cli.demo import run

    run(output)
