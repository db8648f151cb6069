"""Times, durations and keys of long tables, as loggers and data frames hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import slopewise as sw
from numpy.testing import assert_allclose, assert_array_equal


def curves(keys, times, **options):
    table = pa.table({"key": keys, "at": times, "value": np.arange(1.0 * len(times))})
    return sw.curves_from_long(table, "key", "at", "value", **options)


def log(stamps, **options):
    return sw.curves_from_long(
        pd.DataFrame({"at": stamps, "value": range(len(stamps))}), "at", "at", "value", **options
    )


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_night_is_one_stretch_of_time(shuffled):
    times = ["22:00", "23:00", "0:00", "1:00", "2:00"]
    table = pd.DataFrame({"night": np.repeat(range(4), 5), "at": times * 4, "value": range(20)})
    found = sw.curves_from_long(
        table.sample(frac=1, random_state=0) if shuffled else table, "night", "at", "value"
    )
    assert_array_equal(found.grid, range(22, 27))
    assert_array_equal(found.X.ravel(), range(20))
    assert_array_equal(curves([1, 1], ["1:00", "2:00"], grid=found.grid).X[0, 3:], [0, 1])


@pytest.mark.parametrize("last", ["0:00", "24:00"])
def test_a_day_may_end_at_midnight(last):
    found = curves(np.repeat([1, 2], 24), [*(f"{hour}:00" for hour in range(1, 24)), last] * 2)
    assert_array_equal(found.grid, range(1, 25))
    assert_array_equal(found.X.ravel(), range(48))


def test_timestamps_of_nights_and_of_hours_ending():
    stamps = pd.date_range("2024-02-28 01:00", periods=72, freq="h")
    assert_array_equal(log(stamps).X, np.arange(72).reshape(3, 24))
    assert_array_equal(log(stamps.strftime("%d/%m/%Y %I:%M %p")).grid, range(1, 25))
    assert_array_equal(log(stamps[11:59], day_starts=12).X, np.arange(48).reshape(2, 24))
    nights = stamps[11:59][(stamps.hour[11:59] + 2) % 24 < 8]
    assert_array_equal(log(nights).X, np.arange(16).reshape(2, 8))


@pytest.mark.parametrize("naive", [False, True])
@pytest.mark.parametrize(("first", "changed"), [("2024-10-26", 51), ("2024-03-30", np.nan)])
def test_days_of_23_and_25_hours(first, changed, naive):
    stamps = pd.date_range(
        first, pd.Timestamp(first) + pd.Timedelta("71.5h"), freq="30min", tz="Europe/Berlin"
    )
    found = log(stamps.tz_localize(None) if naive else stamps)
    assert found.X.shape == (3, 48)
    assert_array_equal(found.X[1, 4], changed + 2)


@pytest.mark.parametrize(
    "time", ["1:00\u202fPM", "1:00 p.m.", "1 pm", "01:00:00PM", "13:00+02:00", "0 days 13:00:00"]
)
def test_spellings_of_one_in_the_afternoon(time):
    assert_array_equal(curves([1, 1], ["12:30 a. m.", time]).grid, [0.5, 13])


@pytest.mark.parametrize(
    "form", ["%H:%M %Y-%m-%d", "%a %b %d %H:%M:%S %Y", "%b %d, %Y %I %p", "%Y-%m-%dT%H:%MZ"]
)
def test_spellings_of_a_timestamp(form):
    assert_array_equal(
        log(pd.date_range("2020-01-31", periods=48, freq="h").strftime(form)).X.ravel(), range(48)
    )


def test_a_shift_in_the_sampling_minute_keeps_the_rate():
    hours = np.arange(24) + np.repeat([3, 17], [12, 8])[:, None] / 60
    table = pd.DataFrame({"day": np.repeat(range(20), 24), "hour": hours.ravel(), "value": hours.ravel()})
    found = sw.curves_from_long(table, "day", "hour", "value")
    assert_allclose(found.grid, hours[0])
    assert_allclose(found.X[:, 1:], np.tile(hours[0, 1:], (20, 1)))


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_durations_are_hours_in_any_unit(unit):
    assert_array_equal(curves([1, 1], np.array([30, 1560], "m8[m]").astype(f"m8[{unit}]")).grid, [0.5, 26])
    with pytest.raises(ValueError, match="give the positions in the grid's unit"):
        curves([1] * 3, [0, 3600, 7200], grid=[0, 1, 2])


def test_dates_that_a_spreadsheet_has_half_swapped_keep_their_order():
    days = [
        own.strftime("%m/%d/%Y" if own.day < 13 else "%d/%m/%Y")
        for own in pd.date_range("2031-06-08", periods=30)
    ]
    with pytest.warns(UserWarning, match="day and month swapped"):
        assert curves(np.repeat(days, 2), [0, 1] * 30).keys["key"].to_pylist() == days


@pytest.mark.filterwarnings("ignore:key has both")
@pytest.mark.parametrize(
    "pair",
    [
        ("2024-01-01 1:30 AM", "2024-01-01 1:30 PM"),
        ("1.1", "1.10"),
        ("1", "1.0"),
        ("1", "1,000"),
        ("2024-10-27T02:00+02:00", "2024-10-27T02:00+01:00"),
    ],
)
def test_no_cast_makes_two_labels_one(pair):
    assert curves(np.repeat(pair, 2), [0, 2, 1, 3]).keys["key"].to_pylist() == list(pair)


def test_keys_that_differ_only_in_spacing_are_named():
    with pytest.warns(UserWarning, match=r"both 'a b' and 'a\\xa0b'"):
        curves(["a b", "a b", "a\u00a0b", "a\u00a0b"], [0, 1, 0, 1])


def test_frames_of_every_kind():
    plain = {"k": ["1", "1", "1a", "1a"], "p": [0, 1, 0, 1], "v": [1.0, 2, 3, 4]}
    mixed = pd.DataFrame(plain | {"k": [1, 1, "1a", "1a"]})
    viewed = pa.table(plain | {"k": pa.array(plain["k"], pa.string_view())})
    twice = pd.concat([mixed, pd.DataFrame(np.ones((4, 2)), columns=["u", "u"])], axis=1)
    for table in (mixed, viewed, twice, pl.LazyFrame(plain)):
        assert_array_equal(sw.curves_from_long(table, "k", "p", "v").X, [[1, 2], [3, 4]])
    assert_array_equal(sw.curves_from_long(mixed.set_axis([0, 1, 2], axis=1), 0, 1, 2).X, [[1, 2], [3, 4]])
