"""Long tables become the same curves, in the same order, however their rows are held."""

from datetime import date, datetime, time

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import slopewise as sw
from numpy.testing import assert_allclose, assert_array_equal
from slopewise.tables import readings


@pytest.fixture
def frame():
    """Twelve days at two sites, shuffled, with a tenth of the rows missing."""
    random = np.random.default_rng(0)
    keys = pd.MultiIndex.from_product([range(1, 13), ["a", "b"], range(8)], names=["day", "site", "hour"])
    table = pd.DataFrame(random.normal(size=(len(keys), 3)), keys, ["ozone", "wind", "dust"]).reset_index()
    return table.sample(frac=0.9, random_state=0)


def order_of(labels, **options):
    table = pa.table({"key": [*labels, *labels], "at": np.repeat([0, 1], len(labels))})
    curves = sw.curves_from_long(table.append_column("value", table["at"]), "key", "at", "value", **options)
    return curves.keys["key"].to_pylist()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("batch", [5, 1000])
def test_curves_equal_a_pivot(frame, convert, batch, monkeypatch):
    monkeypatch.setattr(readings, "BATCH_READINGS", batch)
    table = convert(frame.astype({"site": "category"}))
    curves = sw.curves_from_long(table, ["day", "site"], "hour", ["ozone", "wind"], response="dust")
    pivot = frame.pivot(index=["day", "site"], columns="hour", values=["ozone", "wind"])
    assert_array_equal(curves.X, pivot)
    assert_allclose(curves.y, frame.groupby(["day", "site"])["dust"].mean())
    assert_array_equal(curves.grid, range(8))
    assert type(curves.keys) is type(table)
    assert nw.from_native(curves.keys).rows() == list(pivot.index)
    assert {term.name: term.columns for term in curves.terms} == {"ozone": slice(0, 8), "wind": slice(8, 16)}


@pytest.mark.parametrize(
    "ordered",
    [
        ["-3", "2", "2.5", "10"],
        ["90071992547409921", "90071992547409922"],
        ["day 2", "day 10", "night 1"],
        ["2019-12-31", "2020-02-01", "2020-02-01 10:00:00"],
        ["2020/1/9", "2020/1/10", "2020/10/1"],
        ["12/31/99", "1/2/00", "2/1/00"],
        ["31.12.2019", "02.01.2020", "01.02.2020"],
        ["1/13/2020 9:00 AM", "1/13/2020 10:00 AM", "1/13/2020 1:00 PM"],
        ["1/1/11", "1/2/11", "1/10/11"],
        ["30-Dec-19", "2-Jan-20", "1-Feb-20"],
        ["March 5, 2020", "April 1, 2020"],
        ["Jan", "Feb", "April", "Dec"],
        [date(2019, 12, 31), date(2020, 1, 1)],
        [datetime(2020, 1, 1, 9), datetime(2020, 1, 1, 10)],
    ],
    ids=lambda ordered: str(ordered[0]),
)
def test_numbers_are_ordered_as_numbers_and_dates_as_dates(ordered):
    assert order_of(ordered[::-1]) == ordered


def test_dates_whose_order_is_in_doubt_need_a_format():
    dates = ["01/02/2024", "02/01/2024"]
    with pytest.raises(ValueError, match=r"day or its month first; give date_format='%d/%m/%Y' or"):
        order_of(dates)
    assert order_of(dates, date_format="%d/%m/%Y") == dates[::-1]
    assert order_of(dates, date_format="%m/%d/%Y") == dates
    with pytest.raises(ValueError, match="is not a date format"):
        order_of(dates, date_format="%Q'")


@pytest.mark.parametrize("labels", [["1", "2", "10"], ["2020-01-01", "2020-01-02", "2020-01-03"]])
def test_a_stray_word_does_not_turn_a_key_into_text(labels):
    with pytest.raises(ValueError, match=r"row 3, column 'key': 'oops' is not a .* text=\['key'\]"):
        order_of([*labels, "oops"])
    assert order_of(["oops", *labels], text="key") == [*labels, "oops"]


def test_curves_with_their_own_positions_are_interpolated():
    random = np.random.default_rng(0)
    subject = np.repeat(np.arange(40), [11, *[40] * 39])
    age = random.uniform(0, 10, len(subject))
    table = pa.table({"subject": subject, "age": age, "height": subject + 2 * age})
    curves = sw.curves_from_long(table, "subject", "age", "height")
    assert_allclose(curves.grid, np.linspace(age.min(), age.max(), 40))
    expected = np.arange(40)[:, None] + 2 * curves.grid
    for index, row in enumerate(expected):
        ages = age[subject == index]
        steps = abs(curves.grid[:, None] - ages).min(1) / np.diff(curves.grid)[0]
        is_between = (ages.min() <= curves.grid) & (curves.grid <= ages.max())
        row[:] = index + 2 * curves.grid.clip(ages.min(), ages.max())
        row[steps > np.where(is_between, 1 + 1e-9, 0.5)] = np.nan
    assert_allclose(curves.X, expected)


def test_a_given_grid_is_kept(frame):
    whole = sw.curves_from_long(frame, ["day", "site"], "hour", ["ozone", "wind"])
    part = sw.curves_from_long(
        frame[frame.hour != 3], ["day", "site"], "hour", ["ozone", "wind"], grid=whole.grid
    )
    whole.X[:, [3, 11]] = np.nan
    assert_array_equal(part.X, whole.X)


@pytest.mark.parametrize(
    "times", [[time(0, 30), time(13, 15)], ["0:30", "13:15:00"], ["12:30 AM", "1:15 pm"]]
)
def test_times_of_day_become_hours(times):
    table = pa.table({"day": [1, 1], "time": times, "value": [1, 2]})
    assert_array_equal(sw.curves_from_long(table, "day", "time", "value").grid, [0.5, 13.25])


def test_one_timestamp_gives_a_curve_a_day():
    stamps = pd.date_range("2024-02-28", periods=72, freq="h", tz="Asia/Shanghai")
    curves = sw.curves_from_long(pd.DataFrame({"time": stamps, "value": range(72)}), "time", "time", "value")
    assert_array_equal(curves.X, np.arange(72).reshape(3, 24))


def test_a_curve_that_runs_past_midnight_is_not_folded_into_one_day():
    table = pd.DataFrame(
        {"run": 1, "time": pd.date_range("2024-02-28 22:00", periods=5, freq="h"), "value": 0}
    )
    assert_array_equal(sw.curves_from_long(table, "run", "time", "value").grid, range(22, 27))
    table["time"] = pd.date_range("2024-02-28 22:00", periods=5, freq="17h")
    with pytest.raises(ValueError, match=r"readings on both 2024-02-2\d and 2024-0"):
        sw.curves_from_long(table, "run", "time", "value")


def test_repeated_readings_are_refused_unless_averaged(frame):
    with pytest.raises(
        ValueError, match=r"the curve day='1' has two readings at hour = .*average_repeats=True"
    ):
        sw.curves_from_long(frame, "day", "hour", "ozone")
    averaged = sw.curves_from_long(frame, "day", "hour", "ozone", average_repeats=True)
    assert_allclose(averaged.X, frame.pivot_table("ozone", "day", "hour"))


def test_a_label_must_be_constant_along_a_curve(frame):
    frame["kind"] = frame.site.str.upper()
    assert (
        list(sw.curves_from_long(frame, ["day", "site"], "hour", "ozone", response="kind").y)
        == ["A", "B"] * 12
    )
    frame.loc[frame.hour == 0, "kind"] = "C"
    with pytest.raises(ValueError, match="a label must be the same all along a curve"):
        sw.curves_from_long(frame, ["day", "site"], "hour", "ozone", response="kind")


def test_readings_that_belong_to_no_curve_are_counted(frame):
    frame = frame.astype({"day": "Int64"})
    frame.loc[frame.index[:3], "day"] = pd.NA
    with pytest.warns(UserWarning, match="left out 3 readings with no day"):
        curves = sw.curves_from_long(frame, ["day", "site"], "hour", "ozone")
    assert np.isfinite(curves.X).sum() == len(frame) - 3


def test_names_are_never_part_of_a_query(frame):
    names = {"day": 'a"; DROP TABLE readings; --', "hour": "b'c", "ozone": "<script>"}
    curves = sw.curves_from_long(frame.rename(columns=names), [names["day"], "site"], "b'c", "<script>")
    assert_array_equal(curves.X, sw.curves_from_long(frame, ["day", "site"], "hour", "ozone").X)


def test_a_mistyped_column_gets_the_closest_names(frame):
    with pytest.raises(ValueError, match="no column 'ozon'; the closest names are 'ozone'"):
        sw.curves_from_long(frame, "day", "hour", "ozon")
