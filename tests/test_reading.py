"""Long chunks, short chunks and single rows take different ways in, and must all arrive at the same fit."""

import numpy as np
import polars as pl
import pytest
import slopewise as sw
from support import assert_close, days, feed

N_ROWS = 6_107
TERMS = [
    sw.Curve("day", slice(0, 24)),
    sw.Curve("odd", [24, 25, 27]),
    sw.Scalar("kind", 26, categorical=True),
]


def survey():
    """Curves with gaps, and a level that first appears near the end."""
    (X, y), rng = days(N_ROWS), np.random.default_rng(1)
    X = np.c_[X, rng.standard_normal((N_ROWS, 4))]
    X[:, 26] = rng.integers(0, 2, N_ROWS) + (np.arange(N_ROWS) > 5_000)
    X[::7, 3] = np.nan
    return X, y + X[:, 26]


@pytest.mark.parametrize("first", [0, 777])
@pytest.mark.parametrize("responses", [1, 3])
def test_a_long_chunk_gives_the_fit_of_short_ones(first, responses):
    X, y = survey()
    y, weights = y[:, None] ** np.arange(1, responses + 1), np.random.default_rng(2).random(N_ROWS)
    y = y[:, 0] if responses == 1 else y
    expected = feed(sw.FunctionalRegressor(terms=TERMS), X, y, 900, sample_weight=weights)
    model = feed(
        sw.FunctionalRegressor(terms=TERMS), X[:first], y[:first], 900, sample_weight=weights[:first]
    )
    model.partial_fit(X[first:], y[first:], sample_weight=weights[first:])
    assert_close(model.predict_interval(X), expected.predict_interval(X))
    response = {} if responses == 1 else {"response": 2}
    assert_close(model.band(term="day", **response)[1:], expected.band(term="day", **response)[1:])


def test_a_long_chunk_is_screened_like_any_other():
    X, y = survey()
    X[5_432, 25] = 1e12
    with pytest.raises(ValueError, match="'odd' is 1e.12 in row 5432, far outside"):
        sw.FunctionalRegressor(terms=TERMS).fit(X, y)
    X[5_432, [24, 25, 27]] = np.nan
    with pytest.raises(ValueError, match="curve 5432 of 'odd' has no readings"):
        sw.FunctionalRegressor(terms=TERMS).fit(X, y)


def test_a_change_of_scale_within_a_long_chunk_is_learned():
    X, y = days(N_ROWS)
    X[:1_000] *= 1e-7
    assert_close(
        sw.FunctionalRegressor().fit(X, y).slope(), feed(sw.FunctionalRegressor(), X, y, 1_000).slope()
    )


@pytest.mark.parametrize("kind", [sw.FunctionalRegressor, sw.FunctionalSGDRegressor])
def test_single_rows_of_several_terms_give_the_fit_of_one_chunk(kind):
    X, y = survey()
    X, y = X[4_000:5_400], y[4_000:5_400]
    model = feed(kind(terms=TERMS, random_state=0), X, y, 1)
    expected = kind(terms=TERMS, random_state=0).fit(X, y)
    assert_close(model.predict_interval(X), expected.predict_interval(X))
    X[0, 24] = np.inf
    with pytest.raises(ValueError, match="curve 0 of 'odd' holds infinity"):
        model.partial_fit(X[:1], y[:1])
    assert model.n_rows_ == len(X)


def in_pieces(frame):
    return pl.concat([frame[:1_234], frame[1_234:]], rechunk=False)


@pytest.mark.parametrize("library", [lambda frame: frame, pl.DataFrame.to_arrow], ids=["polars", "arrow"])
@pytest.mark.parametrize(
    "hold",
    [
        lambda frame: frame,
        in_pieces,
        lambda frame: frame.fill_nan(None),
        lambda frame: frame.cast(pl.Float32),
        lambda frame: frame.cast({"column_1": pl.Float32, "column_2": pl.Int16}),
    ],
)
def test_a_long_frame_is_read_as_its_array_is(hold, library):
    X, y = survey()
    X = np.round(8 * X)
    frame = library(hold(pl.DataFrame(X, orient="row")))
    model, expected = (sw.FunctionalRegressor(terms=TERMS).fit(own, y) for own in (frame, X))
    assert_close(model.predict(frame), expected.predict(X))
    assert_close(model.band(term="day")[1:], expected.band(term="day")[1:])


def test_text_among_a_long_frames_curves_is_named():
    X, y = days(N_ROWS)
    frame = pl.DataFrame(X, orient="row")
    model = sw.FunctionalRegressor().fit(frame, y)
    with pytest.raises(ValueError, match="'column_5' must hold numbers"):
        model.predict(frame.with_columns(column_5=pl.lit("high")))
