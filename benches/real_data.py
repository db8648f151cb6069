"""Loads the public data sets that docs/benchmarks.md lists, from a folder."""

from pathlib import Path

import numpy as np
import pandas as pd


def wide(folder, name, curve):
    """A table, one of its curves as an array, and that curve's grid."""
    table = pd.read_csv(Path(folder) / f"{name}.csv")
    columns = [column for column in table if column.startswith(f"{curve}_")]
    return table, table[columns].to_numpy(), np.array([float(column.split("_")[1]) for column in columns])


def filled(X):
    """Gaps interpolated, for the peers that cannot take them."""
    return pd.DataFrame(X).interpolate(axis=1, limit_direction="both").to_numpy()


def beijing(folder, curve):
    """Complete station-days in time order: hourly curves, daily mean PM2.5, and each row's day."""
    columns = ["year", "month", "day", "hour", "station", "PM2.5", curve]
    files = sorted((Path(folder) / "beijing").glob("*.csv"))
    table = pd.concat(pd.read_csv(file, usecols=columns) for file in files).sort_values(
        columns[:3] + ["station", "hour"]
    )
    X, y = table[curve].to_numpy().reshape(-1, 24), table["PM2.5"].to_numpy().reshape(-1, 24).mean(1)
    complete = ~np.isnan(X).any(1) & ~np.isnan(y)
    return X[complete], y[complete], (np.arange(len(y)) // len(files))[complete]


def bikeshare(folder):
    """Each day's hourly temperature, humidity and wind side by side, and its count of rides."""
    table = pd.read_csv(Path(folder) / "bikeshare_hourly.csv")
    table["day"] = table["dteday"].factorize()[0]
    X = table.pivot(index="day", columns="hr", values=["temp", "hum", "windspeed"]).to_numpy()
    enough = np.isnan(X[:, :24]).sum(1) <= 12
    return X[enough], table.groupby("day")["cnt"].sum().to_numpy()[enough]
