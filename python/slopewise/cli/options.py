"""The command line's options, in the sections that ``--help`` shows."""

import csv
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from slopewise.base.limits import GAPS, MAX_POINTS, REACHES, SCATTER, UNNAMED

Handler = Callable[..., None]
Decorator = Callable[[Handler], Handler]

OUTPUT = click.Path(dir_okay=False, path_type=Path)
MODEL = click.Path(exists=True, dir_okay=False, path_type=Path)
_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
_POSITIVE = click.FloatRange(0, min_open=True)
_COUNT = click.IntRange(1)


class Option(click.Option):
    """An option that is listed under a heading."""

    def __init__(self, *args: Any, section: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


class Command(click.Command):
    """A command whose help groups its options by section."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _section(heading: str, options: dict[str, dict[str, Any]]) -> Decorator:
    def decorate(command: Handler) -> Handler:
        for names, settings in reversed(options.items()):
            command = click.option(*names.split(), cls=Option, section=heading, **settings)(command)
        return command

    return decorate


def _column(help: str, **settings: Any) -> dict[str, Any]:
    return dict(metavar="COLUMN", help=help, **settings)


def _flag(help: str) -> dict[str, Any]:
    return dict(is_flag=True, help=help)


def _split(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    rows = csv.reader(
        [UNNAMED + own if own[:1] in ("", ",") else own for own in values], skipinitialspace=True
    )
    return tuple(dict.fromkeys(name.strip() for row in rows for name in row if name.strip()))


def _separator(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    return "\t" if value in ("tab", r"\t") else value


def _name(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    return UNNAMED if value == "" else value


def _hour(_context: click.Context, _option: click.Parameter, value: datetime | None) -> float | None:
    return None if value is None else value.hour + value.minute / 60


files = click.argument("files", nargs=-1, required=True)
model = click.argument("model", type=MODEL)
level = click.option("--level", type=_SHARE, default=0.95, show_default=True, help="The confidence level.")
report = click.option("--report", type=OUTPUT, help="Write an HTML report here.")
keep_rows = click.option(
    "--keep-rows",
    **_flag("Save training rows with the model, so that any update is exact. Only you can read it."),
)
reread = click.option("--reread", **_flag("Accept a file whose rows the model has had already."))

complete = click.option(
    "--complete", **_flag("The files will not grow, so learn their last curves even if they end early.")
)

columns = _section(
    "Columns",
    {
        "--response responses": _column(
            "What to predict: a column, or a whole curve. In a long table, name such a curve in --curve "
            "too. Repeat for several columns.",
            multiple=True,
            required=True,
        ),
        "--curve curves": dict(
            metavar="NAME",
            multiple=True,
            help="A curve: the columns NAME_<position> or, in a long table, the column NAME. Repeat for "
            "several. A wide table with one curve needs none.",
        ),
        "--covariate covariates": _column("A number or category to adjust for. Repeatable.", multiple=True),
        "--smooth smooths": _column(
            "A number or date whose effect is a smooth function. Repeatable.", multiple=True
        ),
        "--period periods": dict(
            type=(str, _POSITIVE),
            metavar="COLUMN LENGTH",
            multiple=True,
            help="A --smooth column's effect repeats after this long; for dates, in days.",
        ),
        "--random": _column(
            "Each label here (a subject) gets a shrunken intercept. A saved model holds the labels."
        ),
        "--event": _column(
            "Fit Cox's model: the response is a time, and this is 1 if it ended in the event."
        ),
        "--strata": _column("With --event: each label here has a baseline hazard of its own."),
        "--group": _column("Curves with the same label here (a subject, a site) may be correlated."),
        "--id ids": _column(
            "Names each sample. Curves that share a name are taken as a group.", multiple=True
        ),
        "--weight": _column("Relative weights."),
        "--exposure": _column("The exposure of a Poisson count."),
        "--text": _column("Read this as labels, though it looks like numbers or dates.", multiple=True),
    },
)

long_tables = _section(
    "Long tables (one reading a row)",
    {
        "--by": dict(
            metavar="COLUMNS",
            multiple=True,
            callback=_split,
            help="The columns that tell curves apart, with commas between. Bands allow for dependence along "
            "each: between neighbours in time, and within each station, subject or the like.",
        ),
        "--along": _column(
            "The position along a curve: a number or a time of day. Give one timestamp to both --by and "
            "--along for a curve a day.",
            callback=_name,
        ),
        "--day-starts day_start": dict(
            type=click.DateTime(["%H:%M", "%H"]),
            callback=_hour,
            metavar="TIME",
            help="Times before this end the day before. By default 0:00, unless the readings show otherwise.",
        ),
        "--points": dict(
            type=click.IntRange(2, MAX_POINTS), help="Interpolate to this many evenly spaced positions."
        ),
        "--average-repeats": _flag("Average readings at the same position of the same curve."),
        "--total": _flag("Sum the response and exposure over a curve's readings, and do not average."),
    },
)

series = _section(
    "Series (one step of time a row)",
    {
        "--lags": dict(
            type=(str, click.IntRange(1, MAX_POINTS - 1)),
            metavar="COLUMN N",
            multiple=True,
            help="A curve of this column's value and the N before it. Repeatable. Steps follow --along, "
            "or else the table's dates, or else its rows; and each site of --by is a series of its own.",
        ),
        "--ahead": dict(
            type=click.IntRange(0, 2**30),
            default=0,
            metavar="N",
            help="Predict the response of N steps later. It may be a curve's own column.",
        ),
    },
)

curves = _section(
    "Curves",
    {
        "--preprocess": dict(
            type=click.Choice(SCATTER),
            help="Apply the standard normal variate or multiplicative scatter correction; "
            "with auto, whichever cross-validates best, if either.",
        ),
        "--snv": _flag("Short for --preprocess snv."),
        "--derivative": dict(
            type=click.IntRange(0), help="Then take this Savitzky-Golay derivative; 0 only smooths."
        ),
        "--window": dict(type=click.IntRange(3), help="The derivative's window, in points.  [default: 11]"),
        "--periodic": _flag("The curves wrap around, as a day does."),
        "--nonlinear": dict(
            metavar="CURVE", multiple=True, help="Fit a surface over this curve's values and positions."
        ),
        "--slope-by": dict(
            type=(str, str),
            metavar="CURVE COLUMN",
            multiple=True,
            help="Give this curve a slope for each label of the column.",
        ),
        "--reach": dict(
            type=(str, click.Choice(REACHES)),
            metavar="CURVE [all|past|now]",
            multiple=True,
            help="Where the response is a curve: what of this curve acts on it at each position.",
        ),
        "--gaps": dict(
            type=click.Choice(GAPS),
            help="What missing readings are: to be filled from a model of the curves (the default, unless "
            "they simply end at different points); interpolated; zero; or beyond a curve to rescale.",
        ),
        "--domain": dict(
            type=(float, float), metavar="FROM TO", help="The range to use; the rest is cropped first."
        ),
    },
)

estimator = _section(
    "Model",
    {
        "--estimator": dict(
            type=click.Choice(["exact", "sgd", "polynomial"]),
            default="exact",
            show_default=True,
            help="All stream, except exact with a loss other than squared, which holds the curves in memory.",
        ),
        "--loss": dict(
            type=click.Choice(["squared", "huber", "poisson", "gamma", "quantile", "logistic"]),
            help="By default squared for numbers, and logistic (classification) for labels.",
        ),
        "--quantile": dict(type=_SHARE, help="The quantile for quantile loss.  [default: 0.5]"),
        "--classes": dict(
            metavar="LABELS", multiple=True, callback=_split, help="sgd: classes that later files will bring."
        ),
        "--penalty": dict(type=click.FloatRange(0), help="Fix the smoothing penalty."),
        "--basis n_basis": dict(type=_COUNT, help="Fix the number of splines."),
        "--halflife": dict(type=_POSITIVE, help="Let old curves fade, by half over this many."),
        "--independent": _flag("Neighbouring curves are unrelated."),
        "--no-intercept": _flag("Fit no intercept."),
        "--replicas n_replicas": dict(type=_COUNT, help="sgd: the number of bootstrap replicas."),
        "--kernel-step": dict(type=float, metavar="DECAY", help="sgd: take the kernel step of Xie et al."),
        "--degree": dict(type=_COUNT, help="polynomial: the degree."),
        "--scheme": dict(
            type=click.Choice(["tikhonov", "cutoff", "landweber"]), help="polynomial: the regulariser."
        ),
        "--seed": dict(type=click.IntRange(0), default=0, show_default=True, help="The random seed."),
        "--jobs n_jobs": dict(type=_COUNT, help="The number of threads that fit."),
    },
)

dialect = _section(
    "Reading files",
    {
        "--join": dict(metavar="FILE", help="Take further columns, such as lab values, from this table."),
        "--on": _column("With --join: the column that names a sample in both.", callback=_name),
        "--transpose": _flag("Each sample is a column, and the first column holds the positions."),
        "--allow-skips": _flag("Go on though most of the curves cannot be used."),
        "--separator": dict(metavar="MARK", callback=_separator, help="What separates cells."),
        "--decimal": dict(type=click.Choice([".", ","]), help="The decimal mark."),
        "--encoding": dict(metavar="NAME", help="For text that is not UTF-8, UTF-16 or Windows-1252."),
        "--sheet": dict(metavar="NAME", help="The sheet of a workbook that has several."),
        "--missing": dict(
            metavar="TEXT", multiple=True, help="Another mark of a missing value, such as -999."
        ),
        "--date-format": dict(metavar="FORMAT", help="How --by dates are written, such as %d/%m/%Y."),
    },
)
