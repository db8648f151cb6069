"""A plain series as curves of its own recent past."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slopewise.base.limits import MAX_POINTS, whole_number
from slopewise.data import dates
from slopewise.data.labels import distinct_labels
from slopewise.data.validity import refuse_first
from slopewise.data.vectors import numbers_of

SLACK = 0.1  # of a step, by which a time may be off. A day has 23 or 25 hours when clocks change.
APART = 2**31  # steps, which no lag spans
MOST_VALUES = 2**28


def _one_a_row(name: str, given: Any, n_rows: int, most_dimensions: int = 1) -> np.ndarray:
    values = np.asarray(given)
    if not 1 <= values.ndim <= most_dimensions or len(values) != n_rows:
        raise ValueError(f"{name} has shape {values.shape} but the series has {n_rows} rows")
    return values


def _sites(by: Any, n_rows: int) -> np.ndarray:
    sites = np.zeros(n_rows, dtype=int)
    for column in () if by is None else _one_a_row("by", by, n_rows, 2).reshape(n_rows, -1).T:
        texts, codes = distinct_labels(column)
        missing = np.array([text is None for text in texts])[codes]
        refuse_first(missing, np.full(n_rows, "missing"), "by", "every row needs a label")
        spelled = np.unique(np.array(texts), return_inverse=True)[1]
        sites = np.unique(sites * len(texts) + spelled[codes], return_inverse=True)[1]
    return sites


def _clock(time: np.ndarray) -> np.ndarray:
    """Numbers that are evenly spaced if the times are: months, if all dates are at one place in theirs."""
    numbers = dates.days_of(time, "time")
    refuse_first(~np.isfinite(numbers), time, "time", "every row needs a time")
    if dates.are_dates(time):
        moments = dates.moments_of(time, "time")
        for own in moments, moments + np.timedelta64(1, "D"):
            months = own.astype("datetime64[M]")
            if np.ptp(own - months) <= np.timedelta64(1, "h") and np.ptp(months):
                return months.astype(float)
    return numbers


def _steps(time: np.ndarray, sites: np.ndarray, place: Callable[[int], str]) -> tuple[np.ndarray, np.ndarray]:
    """The steps to each row from the last, in the order of sites and times; and that order."""
    clock = _clock(time)
    order = np.lexsort([clock, sites])
    are_related, intervals = np.diff(sites[order]) == 0, np.diff(clock[order])
    steps = np.ones(len(order) - 1)
    if (own := intervals[are_related & (intervals > 0)]).size:
        usual = np.quantile(own, 0.1, method="lower")
        steps = intervals / np.median(own[own < 1.4 * usual])
    is_repeat = are_related & ((steps < SLACK) | (intervals == 0))
    is_off = are_related & (abs(steps - steps.round()) > SLACK + 1e-4 * steps)
    for faults, fault in (
        (is_repeat, "have the same time: if they are of different sites, give those in by= (--by)"),
        (is_off, "are not a whole number of the series' usual steps apart: put it on even times first"),
    ):
        if faults.any():
            first, second = order[faults.argmax() :][:2]
            raise ValueError(f"{place(first)} and {place(second)} {fault}")
    return np.r_[0, np.where(are_related, steps.round().clip(max=APART), APART)].astype(int), order


def earlier_rows(
    n_rows: int, lags: np.ndarray, time: Any, by: Any, place: Callable[[int], str] = "row {}".format
) -> np.ndarray:
    """For each row and lag, the row of the same site that is so many steps earlier, or -1."""
    sites = _sites(by, n_rows)
    if time is None:
        time = np.argsort(np.argsort(sites, kind="stable"))
    steps, order = _steps(_one_a_row("time", time, n_rows), sites, place)
    ticks, rows = steps.cumsum(), np.empty((n_rows, len(lags)), dtype=int)
    for column, lag in enumerate(lags):
        places = np.searchsorted(ticks, ticks - lag).clip(max=n_rows - 1)
        rows[order, column] = np.where(ticks[places] == ticks - lag, order[places], -1)
    return rows


def lagged(series: Any, max_lag: int, time: Any = None, by: Any = None, ahead: int = 0) -> np.ndarray:
    """Each row's recent values of a series, the latest first, as a curve on the grid ``range(max_lag + 1)``.

    Parameters
    ----------
    series : array of shape (n_rows,)
    max_lag : int
    time : numbers or dates of shape (n_rows,), optional
        With these, rows may be missing or in any order. A lag is the series' usual step, such as a day or a
        month. By default, each row is one step after the last of its site.
    by : labels of shape (n_rows,) or (n_rows, n_columns), optional
        Sites or subjects. Each has a series of its own.
    ahead : int
        The steps by which each row's response lies ahead of its latest reading. With 1 or more, the response
        may be the series itself.

    Returns
    -------
    Array of shape (n_rows, max_lag + 1), whose rows are those of the series. It is NaN without history.

    Examples
    --------
    >>> lagged([5.0, 6, 7, 8], 1, time=[1, 2, 3, 5])
    array([[ 5., nan],
           [ 6.,  5.],
           [ 7.,  6.],
           [ 8., nan]])
    """
    values = numbers_of(series, "series")
    if values.ndim != 1 or not len(values):
        raise ValueError(f"series must be one column of numbers; got shape {values.shape}")
    lags = np.arange(whole_number("max_lag", max_lag, 0, MAX_POINTS - 1) + 1)
    if len(values) * len(lags) > MOST_VALUES:
        raise ValueError(
            f"{len(values):,} rows of {len(lags):,} lags pass the limit of {MOST_VALUES:,} values"
        )
    rows = earlier_rows(len(values), lags + whole_number("ahead", ahead, 0, 2**30), time, by)
    return np.append(values, np.nan)[rows]
