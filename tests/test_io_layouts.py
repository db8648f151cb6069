"""Files as instruments, labs and loggers lay them out give the curves of the clean file."""

import uuid
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import slopewise as sw
from numpy.testing import assert_allclose, assert_array_equal
from test_cli import predictions, run

GRID = 1200 + 4.25 * np.arange(12)
IDS = [f"s{number}" for number in range(30)]
PEAKS = np.random.default_rng(0).normal(size=(30, 3))


def spectra_at(grid):
    return (5 + PEAKS @ np.sin(np.outer([1, 2, 3], grid - 1200) / 40)).round(5)


X = spectra_at(GRID)
Y = (X[:, 3] - X[:, 9] + np.random.default_rng(1).normal(0, 0.05, 30)).round(3)
CLEAN = pd.DataFrame(X, columns=GRID).assign(sample=IDS, y=Y)[["sample", "y", *GRID]]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CLEAN.to_csv("clean.csv", index=False)
    CLEAN[["y", "sample"]][::-1].to_csv("lab.csv", index=False)


def assert_clean(paths, **options):
    found = sw.read_curves(paths, response="y", **options)
    assert_allclose(found.X, X, 1e-12)
    assert_array_equal(found.y, Y)
    assert_allclose(found.grid, GRID)
    return found


@pytest.mark.parametrize("by_response", [False, True])
def test_spectra_in_columns_are_refused_until_transposed(by_response):
    table = CLEAN.sort_values("y") if by_response else CLEAN
    table.set_index("sample").T.rename_axis("nm").to_csv("a.csv")
    assert "--transpose" in run("fit a.csv --response y", status=1).output
    run("fit a.csv --response y --transpose --output m")
    found = predictions("m a.csv").set_index("sample").loc[IDS]
    assert_allclose(found.prediction, predictions("m clean.csv").prediction)
    assert_allclose(
        sw.load("m").slope(),
        sw.FunctionalRegressor(terms=[sw.Curve("x", slice(None), grid=GRID)])
        .fit(table[GRID].to_numpy(), table.y)
        .slope(),
    )


def test_transposed_spectra_take_their_lab_values_from_a_second_file():
    CLEAN.drop(columns="y").set_index("sample").T.rename_axis("nm").to_csv("a.csv", sep=";", decimal=",")
    assert_clean("a.csv", transpose=True, join="lab.csv", on="sample")


@pytest.mark.parametrize("axis", [1e7 / GRID, np.arange(12)])
def test_a_second_axis_is_left_out_at_predict_too(axis):
    header, *rows = pd.DataFrame(X, columns=GRID).to_csv(index=False).splitlines()
    Path("a.csv").write_text(
        "\n".join([header, "nm," * 11 + "nm", ",".join(map(str, 100 + axis.round(2))), *rows])
    )
    assert_array_equal(sw.read_curves("a.csv").X, X)


def test_a_row_of_sums_needs_no_label():
    pd.concat([CLEAN, CLEAN.sum(numeric_only=True).to_frame().T]).to_csv("a.csv", index=False)
    with pytest.warns(UserWarning, match="line 32 is the sum of the other rows"):
        assert_clean("a.csv")


def test_ids_without_a_match_are_counted_and_conflicts_refused():
    CLEAN.drop(columns="y").to_csv("a.csv", index=False)
    assert_clean("a.csv", join="lab.csv", on="sample")
    CLEAN[["sample", "y"]].replace({"s1": "S01"})[:-2].to_csv("lab.csv", index=False)
    said = run("fit a.csv --join lab.csv --on sample --response y").output
    assert "Used 27 of 30" in said
    assert "not in lab.csv: 3 ('s1', 's28', 's29')" in said
    assert "'s1' and 'S01' were taken to be different" in said
    CLEAN[["sample", "y"]].replace({"s1": "s2"}).to_csv("lab.csv", index=False)
    assert (
        "different values for sample 's2'"
        in run("fit a.csv --join lab.csv --on sample --response y", 1).output
    )


def jcamp(values):
    lines = "".join(f"{x} {round(y * 1e5)}\n" for x, y in zip(GRID, values, strict=True))
    return (
        f"##TITLE=a\n##JCAMP-DX=4.24\n##XFACTOR=1\n##YFACTOR=1e-5\n##FIRSTX={GRID[0]}\n##LASTX={GRID[-1]}\n"
        f"##NPOINTS=12\n##XYDATA=(X++(Y..Y))\n{lines}##END=\n"
    )


def pairs(values, top="", between=",", order=1):
    return top + "".join(f"{x}{between}{y}\n" for x, y in [*zip(GRID, values, strict=True)][::order])


@pytest.mark.parametrize(
    "write",
    [
        jcamp,
        pairs,
        lambda values: pairs(values, "Scan 7\nnm\tAbs\n", "\t", -1),
        lambda values: pairs(values, "", "   "),
        lambda values: pairs(values, "nm;A\n", ";").replace(".", ","),
    ],
)
def test_each_sample_may_have_a_file(write):
    for name, values in zip(IDS, X, strict=True):
        Path(f"{name}.txt").write_text(write(values))
    assert assert_clean("s*.txt", join="lab.csv", on="sample").keys["sample"].to_pylist() == IDS


def test_a_damaged_jcamp_file_is_refused():
    Path("a.jdx").write_text(jcamp(X[0]).replace(f"{GRID[4]} {round(X[0, 4] * 1e5)}\n", ""))
    with pytest.raises(ValueError, match=r"a\.jdx (is damaged|cannot be read)"):
        sw.read_curves("a.jdx")


@pytest.mark.parametrize(
    ("names", "grid"),
    [
        (["22:30", "23:15", "0:00", "0:45"], [22.5, 23.25, 24, 24.75]),
        (["kWh 11 AM", "kWh 12 PM", "kWh 1 p.m.", "kWh 2\u202fPM"], [11, 12, 13, 14]),
        (["X00.00", "X00.30", "X01.00", "X01.30"], [0, 0.5, 1, 1.5]),
        (["0:00-0:30", "0:30-1:00", "1:00-1:30", "1:30-2:00"], [0, 0.5, 1, 1.5]),
        (["1,200", "1,204.5", "1,209", "1,213.5"], [1200, 1204.5, 1209, 1213.5]),
        (["996", "998", "1,000", "1,002"], [996, 998, 1000, 1002]),
        (["0,125", "0,250", "1,125", "1,250"], [0.125, 0.25, 1.125, 1.25]),
        (["V1", "V2", "V3", "V4"], [1, 2, 3, 4]),
    ],
)
def test_positions_as_meters_write_them(names, grid):
    pd.DataFrame(X[:, :4], columns=names).assign(PM10=1, NO2=2).to_csv("a.csv", index=False)
    assert_array_equal(sw.read_curves("a.csv").grid, grid)


def test_a_damaged_position_is_pointed_out():
    CLEAN.rename(columns={GRID[0]: "#REF!"}).to_csv("a.csv", index=False)
    with pytest.warns(UserWarning, match="were not used: '#REF!'"):
        sw.read_curves("a.csv")


def test_a_grid_that_is_rounded_or_shifted_gives_the_same_curves():
    pd.DataFrame(X, columns=GRID.round(1)).to_csv("a.csv", index=False)
    assert_array_equal(sw.read_curves("a.csv", grid=GRID).X, X)
    other = np.arange(1198.5, 1252, 4)
    pd.DataFrame(spectra_at(other), columns=other).to_csv("a.csv", index=False)
    with pytest.warns(UserWarning, match="interpolated"):
        assert_allclose(sw.read_curves("a.csv", grid=GRID).X, X, atol=2e-3)
    with pytest.raises(ValueError, match=r"lacks \d+ of the 12 positions"):
        sw.read_curves("a.csv", grid=GRID + 30)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (['"1,250.5"', '"2,000"', "3"], [1250.5, 2000, 3]),
        (['"1,250,000"', '"2,000"', "3"], [1250000, 2000, 3]),
        (["1 250", "2\u202f000.5", "3'000"], [1250, 2000.5, 3000]),
        (['"1,250"', "950", "\u22123"], [1250, 950, -3]),
    ],
)
def test_thousands_are_read_where_the_column_leaves_no_doubt(cells, numbers):
    Path("a.csv").write_text("y,x_1,x_2\n" + "".join(f"{cell},0.5,1.5\n" for cell in cells), "utf-8")
    assert_array_equal(sw.read_curves("a.csv", response="y").y, numbers)
    Path("a.csv").write_text('y,x_1,x_2\n"1,250",0.5,1.5\n1.312,0.5,1.5\n')
    with pytest.raises(ValueError, match="'1,250' is not a number"):
        sw.read_curves("a.csv", response="y")


def test_parquet_folders_codes_and_ids():
    table = pa.table(
        {
            "x_1": pa.array([-999.9, 1], pa.float32()),
            "x_2": [2.0, 3],
            "serial": [12345678901.0, 2.5],
            "unit": pa.array([uuid.UUID(int=7).bytes] * 2, pa.uuid()),
            "site": ["a b", "c"],
        }
    )
    pq.write_to_dataset(table, "logs", partition_cols=["site"])
    found = sw.read_curves("logs", id=["site", "serial", "unit"], missing=-999.9)
    assert_array_equal(found.X, [[np.nan, 2], [1, 3]])
    assert found.keys.to_pylist()[0] == {
        "site": "a b",
        "serial": "12345678901",
        "unit": str(uuid.UUID(int=7)),
    }
    pq.write_table(table, "a.parquet", write_page_checksum=True, compression="none")
    data = Path("a.parquet").read_bytes()
    Path("a.parquet").write_bytes(data.replace(np.float64(3).tobytes(), np.float64(3.5).tobytes(), 1))
    with pytest.raises(ValueError, match="cannot be read as Parquet"):
        sw.read_curves("a.parquet")


def test_a_workbooks_errors_are_counted_and_its_hidden_sheets_passed_over():
    book = openpyxl.Workbook()
    for row in (["x_1", "x_2", "unused"], [1, "#DIV/0!", "#SPILL!"], ["=A2+1", 4]):
        book.active.append(row)
    book.create_sheet("Lists").append([1])
    book["Lists"].sheet_state = "hidden"
    book.save("a.xlsx")
    with pytest.warns(UserWarning, match=r"never calculated\): 2, the first in a.xlsx, row 2, column 'x_2'"):
        assert_array_equal(sw.read_curves("a.xlsx").X, [[1, np.nan], [np.nan, 4]])


def test_losing_most_curves_is_an_error_with_the_reasons():
    CLEAN.assign(y=CLEAN.y[:14]).to_csv("a.csv", index=False)
    said = run("fit a.csv --response y --output m", status=1).output
    assert "only 14 of 30 curves can be used. Skipped 16 curves with no y." in said
    assert not Path("m").exists()
    assert "Used 14 of 30" in run("fit a.csv --response y --allow-skips").output


def test_labels_that_differ_only_in_case_are_named():
    CLEAN.assign(site=["north", "south"] * 15).to_csv("a.csv", index=False)
    CLEAN.assign(site=["North", "south"] * 15).to_csv("b.csv", index=False)
    run("fit a.csv --response y --covariate site --output m")
    assert "both 'North' and 'north'" in run("predict m b.csv").stderr
