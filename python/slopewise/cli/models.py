"""From the options of ``fit`` to a layout of columns and an estimator."""

from dataclasses import fields, replace

import click

import slopewise as sw
from slopewise.cli.inputs import Settings
from slopewise.estimators.base import FunctionalEstimator
from slopewise.tables.layout import Layout
from slopewise.tables.names import fold, listing
from slopewise.tables.table import Table
from slopewise.terms.base import Input

# The row counts at which a streaming fit keeps its slope, for the report's picture of convergence.
_HISTORY = tuple(100 * 4**power for power in range(15))

_NEEDS = {
    "by": "along",
    "along": "by",
    "points": "by",
    "average_repeats": "by",
    "total": "by",
    "day_start": "by",
    "window": "derivative",
    "strata": "event",
}


def requested_layout(settings: Settings) -> Layout:
    """The roles that the options give to columns."""
    series = {}
    if (
        settings["lags"] and not settings["curves"]
    ):  # the rows are no readings of curves, but steps of a series
        series = {"time": tuple(filter(None, [settings["along"]])), "sites": settings["by"]}
        settings = {**settings, "by": (), "along": None}
    for option, needed in _NEEDS.items():
        if settings[option] and settings[needed] in (None, ()):
            raise click.UsageError(f"--{option.replace('_', '-')} needs --{needed}")
    if settings["by"] and not any(settings[name] for name in ("curves", "covariates", "smooths", "random")):
        raise click.UsageError("a long table needs --curve, to name the column of readings")
    if settings["quantile"] is not None and settings["loss"] not in (None, "quantile"):
        raise click.UsageError(f"--quantile does not go with --loss {settings['loss']}")
    if settings["exposure"] and settings["loss"] != "poisson":
        raise click.UsageError("--exposure needs --loss poisson")
    if settings["event"] and (settings["loss"] or settings["ahead"] or len(settings["responses"]) > 1):
        raise click.UsageError("--event takes one --response, the time, and no --loss or --ahead")
    if settings["event"] and settings["estimator"] != "exact":
        raise click.UsageError("--event needs --estimator exact, since a risk set takes all the rows")
    if stray := [name for name, _ in settings["periods"] if name not in settings["smooths"]]:
        raise click.UsageError(f"--period {stray[0]} needs --smooth {stray[0]}")
    roles = {field.name: settings[field.name] for field in fields(Layout) if field.name in settings} | series
    factors = dict.fromkeys(column for _, column in settings["slope_by"])
    random = tuple(filter(None, [settings["random"]]))
    roles["covariates"] += (
        *(name for name in factors if name not in roles["covariates"]),
        *roles["smooths"],
        *random,
    )
    roles["text"] += (*factors, *random, *(settings["responses"] if settings["loss"] == "logistic" else ()))
    roles["lags"] = dict(settings["lags"])
    are_related = not settings["independent"]
    groups = (*settings["ids"], *series.get("sites", ())) * are_related
    layout = Layout(**roles, implied_groups=groups, arranges_keys=are_related).with_lags(roles["curves"], ())
    is_named_as_curve = not layout.ahead and {*map(fold, layout.responses)} & {*map(fold, roles["curves"])}
    if is_named_as_curve or settings["reach"] or (layout.by and not layout.curves):
        return layout.with_curve_as_response()
    return layout


def clustered_one_way(settings: Settings, layout: Layout, first: Table) -> Layout:
    """For estimators that take groups or runs but not both, a key or id that is not needed is let go."""
    if layout.random:
        return replace(layout, implied_groups=())
    if settings["estimator"] != "polynomial" and settings["kernel_step"] is None:
        return layout
    ids = (list(first.sample([first.header.column(name)])) for name in layout.ids)
    repeated = [name for name, labels in zip(layout.ids, ids, strict=True) if len(set(labels)) < len(labels)]
    # Runs hold the groups of the key that curves are sorted by first, and the neighbours in time.
    return replace(layout, implied_groups=() if layout.group else tuple(repeated[:1]))


def wants_numbers(settings: Settings) -> bool:
    """Whether the options rule out a response of labels."""
    return (
        settings["loss"] not in (None, "logistic")
        or settings["quantile"] is not None
        or settings["estimator"] == "polynomial"
        or bool(settings["event"])
        or len(settings["responses"]) > 1
    )


def build_estimator(settings: Settings, layout: Layout) -> FunctionalEstimator:
    """The unfitted estimator. An option that it has no use for is an error, and is never ignored."""
    kind = settings["estimator"]
    classify = any(map(layout.is_text, layout.responses))
    if classify and wants_numbers(settings):
        raise click.UsageError(
            "classification takes one --response, logistic loss, and --estimator exact or sgd"
        )
    if settings["classes"] and not (classify and kind == "sgd"):
        raise click.UsageError("--classes is for classification with --estimator sgd")
    prefix = {"exact": "Functional", "sgd": "FunctionalSGD", "polynomial": "FunctionalPolynomial"}[kind]
    if layout.response_is_curve and (kind != "exact" or classify or layout.event or layout.total):
        raise click.UsageError(
            "a curve as the response needs numbers and --estimator exact, and no --event or --total"
        )
    prefix += "Cox" * bool(layout.event) + "Response" * layout.response_is_curve
    model = getattr(sw, prefix + ("Classifier" if classify else "Regressor"))(
        terms=_terms(settings, layout.inputs)
    )
    if layout.response_is_curve:
        model.set_params(response_grid=layout.grids[0], response_periodic=settings["periodic"])

    loss = settings["loss"] if settings["loss"] not in ("squared", "logistic") else None
    if loss == "quantile" or settings["quantile"] is not None:
        loss = sw.Quantile(settings["quantile"] or 0.5)
    decay, scheme = settings["kernel_step"], settings["scheme"]
    given = {
        "--loss": ("loss", loss),
        "--penalty": ("regularization" if kind == "polynomial" else "penalty", settings["penalty"]),
        "--basis": ("n_basis", settings["n_basis"]),
        "--halflife": ("halflife", settings["halflife"]),
        "--independent": ("dependence", "independent" if settings["independent"] else None),
        "--no-intercept": ("fit_intercept", False if settings["no_intercept"] else None),
        "--replicas": ("n_replicas", settings["n_replicas"]),
        "--kernel-step": ("step", None if decay is None else sw.KernelStep(decay)),
        "--degree": ("degree", settings["degree"]),
        "--scheme": ("scheme", scheme and getattr(sw, scheme.title())()),
        "--jobs": ("n_jobs", settings["n_jobs"]),
    }
    known = model.get_params(deep=False)
    for option, (parameter, value) in given.items():
        if value is not None:
            if parameter not in known:
                whose = "--event" if layout.event else f"--estimator {kind}"
                whose = "a curve as the response" if layout.response_is_curve else whose
                raise click.UsageError(f"{option} does not apply to {whose}")
            model.set_params(**{parameter: value})
    if layout.implied_groups and "dependence" in known and decay is None:
        model.set_params(dependence="both")
    if "random_state" in known:
        model.set_params(random_state=settings["seed"])
    if "history" in known and hasattr(model, "partial_fit"):
        model.set_params(history=_HISTORY)
    return model


def _terms(settings: Settings, layout: Layout) -> list[Input]:
    """The curves and then the covariates, as ``examples`` lays them out."""
    if settings["snv"] and settings["preprocess"] not in (None, "snv"):
        raise click.UsageError(f"--snv does not go with --preprocess {settings['preprocess']}")
    steps: list[object] = (
        [settings["preprocess"] or "snv"] if settings["snv"] or settings["preprocess"] else []
    )
    if (order := settings["derivative"]) is not None:
        steps.append(sw.SavitzkyGolay(settings["window"] or 11, degree=max(2, order), derivative=order))
    shape = {
        "domain": settings["domain"],
        "periodic": settings["periodic"],
        "preprocess": tuple(steps),
        "gaps": settings["gaps"] or ("model" if layout.scattered else "auto"),
    }
    columns = {name: column for column, name in enumerate(layout.covariates, start=layout.n_points)}
    factors, periods, reaches = (dict(settings[name]) for name in ("slope_by", "periods", "reach"))
    if stray := [name for name in (*settings["nonlinear"], *factors, *reaches) if name not in layout.curves]:
        raise click.UsageError(f"{stray[0]!r} is not a curve; the curves are {listing(layout.curves)}")
    terms: list[Input] = [
        sw.Curve(
            name,
            span,
            grid=grid,
            nonlinear=name in settings["nonlinear"],
            by=columns.get(factors.get(name, "")),
            reach=reaches.get(name, "all"),
            **(shape if name not in layout.lags or len(layout.lags) == len(layout.curves) else {}),
        )
        for name, span, grid in zip(layout.curves, layout.spans, layout.grids, strict=True)
    ]
    for name, column in columns.items():
        if name in layout.smooths:
            terms.append(sw.Smooth(name, column, period=periods.get(name)))
        elif name == layout.random:
            terms.append(sw.Random(name, column))
        else:
            terms.append(sw.Scalar(name, column, categorical=layout.is_text(name)))
    return terms
