"""Migrates format 1 to format 2, from plain records to plain records.

It is frozen: it uses none of the package's classes or constants, so that they can all change. A later format
adds a step after it.
"""

from typing import Any

import numpy as np

from slopewise.base.schema import Record
from slopewise.data.labels import label_text

# Format 1 named classes by module. These kept their fields.
_RENAMED = {
    "bases:Cells": "basis.cells",
    "bases:SobolevFeatures": "basis.sobolev",
    "bases:Splines": "basis.splines",
    "design:Design": "design",
    "features:CurveTerm": "term.curve",
    "features:ScalarTerm": "term.scalar",
    "grids:Grid": "grid",
    "io.layout:Layout": "table.layout",
    "io.provenance:Provenance": "table.provenance",
    "learners.kernel:KernelStep": "step.kernel",
    "losses:Quantile": "family.quantile",
    "polynomial.expansions:Landmarks": "polynomial.landmarks",
    "polynomial.expansions:Monomials": "polynomial.monomials",
    "polynomial.fit:Polynomial": "polynomial.solution",
    "polynomial.frame:Frame": "polynomial.principal_components",
    "polynomial.frame:Kernel": "polynomial.kernel",
    "polynomial.schemes:Cutoff": "scheme.cutoff",
    "polynomial.schemes:Landweber": "scheme.landweber",
    "polynomial.schemes:Tikhonov": "scheme.tikhonov",
    "polynomial.settings:Settings": "polynomial.settings",
    "preprocessing:SavitzkyGolay": "preprocess.savitzky_golay",
    "preprocessing:StandardNormalVariate": "preprocess.standard_normal_variate",
    "screening:Order": "order",
    "smoothing:Penalty": "penalty",
    "terms:Curve": "input.curve",
    "terms:Scalar": "input.scalar",
    "estimators.exact:FunctionalClassifier": "estimator.classifier",
    "estimators.exact:FunctionalRegressor": "estimator.regressor",
    "estimators.polynomial:FunctionalPolynomialRegressor": "estimator.polynomial",
    "estimators.sgd:FunctionalSGDClassifier": "estimator.sgd_classifier",
    "estimators.sgd:FunctionalSGDRegressor": "estimator.sgd_regressor",
}
# These fields are new. Rows were summed with no regard to holes, so a grid must go on without any.
_ADDED: dict[str, dict[str, object]] = {
    "grid": {"holes": ()},
    "preprocess.standard_normal_variate": {"power": 1.0},
    "input.curve": {"gaps": "auto", "nonlinear": False, "by": None, "reach": "all"},
    "term.curve": {"gaps": "auto", "crops": False, "reach": "all"},
    "table.layout": {"scattered": False, "implied_groups": (), "arranges_keys": False, "order": ()},
}
_DROPPED = ("fewest_readings", "observed", "predicted")  # the last two were single rows, for the report
_LEADING = 3  # a row's weight, offset and key come before its features
_OFFSET, _KEY = 1, 2
_WEIGHT, _CURVATURE = 0, 3  # in a tally

# What a file holds is as unchecked as a user's input.
Fields = dict[str, Any]


def _record(tag: str, **fields: object) -> Record:
    return Record(tag, fields)


def _plain(value: Any) -> Any:
    """A value whose records only change their tags."""
    if isinstance(value, Record):
        tag = _RENAMED[value.tag.removeprefix("slopewise.")]
        added = (
            {"gaps": "auto", "preprocess": (), "missing_values": ()}
            if tag.startswith("estimator.")
            else _ADDED.get(tag, {})
        )
        kept: Fields = {name: item for name, item in value.fields.items() if name not in _DROPPED}
        if tag == "term.scalar":  # dates were spelled in the unit that held them
            kept["levels"] = tuple(own and tuple(map(label_text, own)) for own in kept["levels"])
        return Record(tag, _plain(kept) | added)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return value


def _taken(old: Fields, *names: str) -> Fields:
    return {name: _plain(old[name]) for name in names}


def _family(loss: Any) -> Record:
    name, parameter = loss.fields["name"], loss.fields["parameter"]
    if name == "logistic":
        return _record("family.logistic", n_classes=int(parameter) + 1)
    if name == "quantile":
        return _record("family.quantile", level=parameter)
    return _record({"squared": "family.gaussian", "poisson": "family.poisson", "huber": "family.huber"}[name])


def _frame(rows: np.ndarray, n_features: int) -> Record:
    return _record("frame", packed=rows, n_features=n_features)


def _buffer(rows: np.ndarray, n_features: int) -> Record:
    return _record("buffer", room=_frame(rows, n_features), n_rows=len(rows))


def _reservoir(old: Fields, n_features: int) -> Record:
    pieces = tuple(_frame(piece, n_features) for piece in old["pieces"])
    return _record(
        "reservoir",
        pieces=pieces,
        ranks=old["ranks"],
        threshold=old["ceiling"],
        offered=old["offered"],
        size=2048,
    )


def _tally(old: Fields, learned: Fields) -> np.ndarray:
    """Sums of squared weights were not kept, so the sample's weights stand in for all."""
    weights = np.concatenate(learned["sample"].fields["pieces"])[:, 0]
    rate = np.log(2) / old["halflife"] / 2 if old["halflife"] else 0
    n_rows = np.tanh(rate * old["seen"]) / np.tanh(rate) if rate else old["seen"]
    n_rows *= weights.mean() ** 2 / np.mean(weights**2)
    tally = old["tally"].copy()
    if old["loss"].fields["name"] == "squared":
        tally[_CURVATURE] = tally[_WEIGHT]
    return np.append(tally, tally[[_CURVATURE, _WEIGHT]] ** 2 / n_rows)


def _as_one_block(newton: Fields) -> Record:
    """The blocks of a Newton learner that kept none."""
    seen = newton["seen"]
    block = _record("", matrix=newton["matrix"], weight=newton["tally"][0], n_rows=seen, stamp=seen)
    kept = {name: newton[name] for name in ("loss", "halflife", "seen", "tally")}
    return _record("", serial=(block,), keyed={}, span=1, folded=False, **kept)


def _shares_off_shift(learned: Fields, responses: tuple[int, ...], loss: Fields) -> np.ndarray:
    """Blocks did not count their rows by column, so the sample's shares stand in for each block's."""
    n_features, shift = learned["n_features"], learned["origin"]
    columns = np.r_[:n_features, n_features + np.array(responses)]
    values = np.concatenate(learned["sample"].fields["pieces"])[:, _LEADING + columns]
    shares = (values != shift[columns]).mean(0)
    shares[(shares > 0.75) & (shift[columns] != 0)] = 1  # a median that few rows share
    if loss["name"] != "logistic":
        return shares
    classes = np.bincount(values[:, -1].astype(int), minlength=int(loss["parameter"]) + 1)
    return np.r_[shares[:-1], classes / len(values)]


def _block(old: Fields, shares: np.ndarray, n_features: int) -> Record:
    n_rows, weight = old["n_rows"], old["weight"]
    support = n_rows * shares
    is_used = old["matrix"].diagonal()[:n_features] > 0
    support[:n_features] = np.where(is_used, support[:n_features].clip(1), 0)
    return _record(
        "block",
        support=np.r_[n_rows, support],
        curvature=weight,
        strayed=0.0,
        squared_curvature=weight**2 / n_rows,
        **_taken(old, "matrix", "weight", "n_rows", "stamp"),
    )


def _learner(learner: Any, learned: Fields, responses: tuple[int, ...]) -> Record:
    old, kind, n_features = learner.fields, learner.tag.rpartition(":")[2], learned["n_features"]
    family = _family(old["loss"])
    if kind == "Kernel":
        kept = _taken(old, "step", "seed", "last", "lagged", "weights", "seen")
        return _record("learner.kernel", family=family, largest_response=old["largest_target"], **kept)
    if kind == "Newton":
        kept = _taken(old, "halflife", "seed", "ridge", "matrix", "point", "replicas", "weights", "seen")
        return _record(
            "learner.newton",
            family=family,
            tally=_tally(old, learned),
            blocks=_learner(old["blocks"] or _as_one_block(old), learned, responses),
            has_bootstrap=not old["blocks"],
            **kept,
        )
    shares = _shares_off_shift(learned, responses, old["loss"].fields)
    return _record(
        "learner.blocks",
        family=family,
        n_features=n_features,
        serial=tuple(_block(block.fields, shares, n_features) for block in old["serial"]),
        keyed={key: _block(block.fields, shares, n_features) for key, block in old["keyed"].items()},
        tally=_tally(old, learned),
        coarsened=False,
        homes={},
        **_taken(old, "halflife", "span", "folded", "seen"),
    )


def _statistics(old: Fields, recipe: Fields, grouped: bool) -> Record:
    patterns = tuple(
        _record(
            "pattern",
            responses=lane["targets"],
            learner=_learner(lane["learner"], old, lane["targets"]),
            n_rows=lane["count"],
        )
        for lane in (own.fields for own in old["lanes"])
    )
    has_runs = recipe["serial"] and not recipe["step"] and not grouped
    return _record(
        "statistics",
        family=_family(recipe["loss"]),
        halflife=recipe["halflife"],
        clustering=_record("clustering", n_groupings=int(grouped), has_runs=has_runs),
        sorted_rows=None,
        centring=old["origin"],
        patterns=patterns,
        sample=_reservoir(old["sample"].fields, old["n_features"]),
        earlier=None,
        **_taken(old, "n_features", "order", "penalties"),
    )


def _linear_state(old: Fields) -> Record:
    recipe, n_responses = old["recipe"].fields, old["n_targets"]
    specification = _record(
        "specification",
        family=_family(recipe["loss"]),
        pauses=recipe["history"],
        dependence="serial" if recipe["serial"] else "independent",
        **_taken(recipe, "penalty", "n_basis", "halflife", "n_replicas", "step", "seed"),
    )
    stream = _record(
        "stream",
        plan=specification,
        phase="learning" if old["learned"] else "warming" if old["basis_is_chosen"] else "choosing",
        review_at=old["checkpoint"],
        buffer=_buffer(old["held"][: old["n_held"]], old["held"].shape[1] - _LEADING - n_responses),
        statistics=old["learned"] and _statistics(old["learned"].fields, recipe, old["grouped"]),
        n_groupings=int(old["grouped"]),
        **_taken(old, "design", "seen"),
    )
    return _record("state.linear", stream=stream, history=old["history"], saved=None)


def _moments(old: Fields, n_features: int) -> Record:
    sample = old["sample"].fields
    for rows in sample["pieces"]:  # a row's fold was kept in place of its offset
        if old["fold_by"] != "group":
            rows[:, _KEY] = rows[:, _OFFSET]
        rows[:, _OFFSET] = 0
    return _record(
        "polynomial.moments",
        principal=_plain(old["frame"]),
        sample=_reservoir(sample, n_features),
        earlier=None,
        **_taken(old, "expansion", "fold_by", "sums"),
    )


def _polynomial_fit(old: Fields) -> Record:
    kept = _taken(old, "solver", "polynomials", "share", "span", "reach", "residuals")
    return _record("polynomial.fit", principal=_plain(old["frame"]), evidence=None, **kept)


def _polynomial_state(old: Fields) -> Record:
    linear, n_features = old["linear"].fields, old["held"].shape[1] - _LEADING - 1
    holds_all = old["settings"].fields["solver"] == "dual"
    stream = _record(
        "stream",
        plan=_record("polynomial.plan", settings=_plain(old["settings"])),
        design=_plain(old["design"]),
        phase="learning" if old["moments"] else "holding" if holds_all else "choosing",
        review_at=old["checkpoint"] + 1,
        buffer=_buffer(old["held"], n_features),
        statistics=old["moments"] and _moments(old["moments"].fields, n_features),
        n_groupings=int(linear["grouped"]),
        seen=linear["seen"],
    )
    fit = old["fit"] and _polynomial_fit(old["fit"].fields)
    return _record("state.polynomial", stream=stream, linear=_linear_state(linear), fit=fit, saved=None)


def migrated(estimator: Any) -> Record:
    """The record of a whole file, from that of a format 1 estimator. Every such file kept rows."""
    parameters = dict(estimator.fields)
    state = parameters.pop("_state")
    migrate = _linear_state if state.tag == "slopewise.stream:Stream" else _polynomial_state
    tag, fields = _plain(Record(estimator.tag, parameters))
    return _record("file", estimator=Record(tag, fields | {"_state": migrate(state.fields)}), has_rows=True)
