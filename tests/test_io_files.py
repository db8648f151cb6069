"""Wide files as people save them read as the clean file does, or fail with the cause and its place."""

import gzip
import re

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from slopewise.tables import delimited
from slopewise.tables.cells import Dialect
from slopewise.tables.files import expand, open_files
from slopewise.tables.layout import Layout
from slopewise.tables.reader import open_curves
from slopewise.tables.remarks import Remarks

CLEAN = "fat,site,nir_900,nir_902.5,nir_905\n1.5,Müller,0.25,,3\n2.5,Nord,-1e-12,5.125,6\n4,Nord,7,8,9.75\n"
NUMBERS = [[0.25, np.nan, 3, 1.5], [-1e-12, 5.125, 6, 2.5], [7, 8, 9.75, 4]]
SITES = ["Müller", "Nord", "Nord"]
LAYOUT = Layout(curves=("nir",), responses=("fat",), group="site")


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def each_cell(change):
    return each_line(lambda line: ",".join(map(change, line.split(","))))


def with_header(header):
    return header + CLEAN[CLEAN.index("\n") :]


@pytest.fixture
def read(tmp_path):
    def read(contents, layout=LAYOUT, remarks=None, **dialect):
        path = tmp_path / "a [1].csv"
        if contents is not None:
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        with open_files([str(path)]) as (file,):
            table = file.table(Dialect(**dialect), layout.expected)
            layout = layout.settled_by(table, numeric_response=True)
            with open_curves([(table, lambda _: None)], layout, remarks or Remarks()) as (_, curves):
                batches = list(curves())
        sites = [site for rows in batches for site in rows.text["site"].to_pylist()]
        return np.concatenate([rows.numbers for rows in batches]), sites, layout.grids[0].tolist()

    return read


@pytest.fixture(params=["whole", "in pieces"])
def _blocks(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)


def assert_clean(result):
    assert_array_equal(result[0], NUMBERS)
    assert result[1:] == (SITES, [900, 902.5, 905])


SPELLINGS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": each_cell(lambda cell: f'"{cell}"').replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "quotes": each_cell(lambda cell: f'"{cell}"'),
    "spaces": each_cell(lambda cell: f" {cell} "),
    "spaces around quotes": each_cell(lambda cell: f' "{cell}" '),
    "letter case": with_header("FAT,Site,NIR_900,NIR_902.5,NIR_905"),
    "names as words": with_header("Fat,Site,Nir 900,Nir 902.5,Nir 905"),
    "bare positions": with_header("fat,site,900,902.5,905"),
    "positions with units": with_header("fat,site,900 nm,902.5 nm,905 nm"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "padded NA": CLEAN.replace(",,", ", NA ,"),
    "empty rows": "\n" + CLEAN.replace("\n2.5", "\n\n  \n,,,,\n2.5") + ",,,,\n\n",
    "files joined end to end": CLEAN.replace("\n4,", "\n\ufeff" + CLEAN.splitlines()[0] + "\n4,"),
    "title": "Meat, as measured\n\nResponse,fat\n" + CLEAN,
    "title over bare positions": "Response,fat\n" + with_header("fat,site,900,902.5,905"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator in the header": with_header("fat,site,nir_900,nir_902.5,nir_905,"),
    "trailing separator in the rows": each_line(lambda line: line + "," * line[0].isdigit()),
    "columns reversed": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "line breaks in another column": each_line(lambda line: line + ',"one\ntwo, ""three""\nfour"'),
    "a quote within another column": each_line(lambda line: line + ',5" pipe'),
    "a row of units": CLEAN.replace("\n", "\n%,,nm,nm,nm\n", 1),
    "two rows of units": CLEAN.replace("\n", "\n%,text,AU,AU,AU\n,,Avg,Avg,Avg\n", 1),
    "totals": CLEAN + ",Total,7.25,13.125,18.75\n",
    "mean and SD": CLEAN + "Mean,,1,2,3\nSD,,1,2,3\n\n",
    "a last line cut short": CLEAN + "5,Nord,1",
    "the minus sign": CLEAN.replace("-", "\u2212"),
    "names as R writes them": with_header("fat,site,X900,X902.5,X905"),
    "names with no separator": with_header("fat,site,nir900,nir902.5,nir905"),
    "names with dots": with_header("fat,site,nir.900.nm,nir.902.5.nm,nir.905.nm"),
    "units in brackets": with_header("fat,site,900 (nm),902.5 (nm),905 (nm)"),
    "R's row names": "".join(
        f"{number}\t" * bool(number) + line.replace(",", "\t")
        for number, line in enumerate(CLEAN.splitlines(True))
    ),
    "accents apart": CLEAN.replace("ü", "u\u0308"),
}


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("name", SPELLINGS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, name):
    assert_clean(read(SPELLINGS[name]))


FAULTS = {
    "a word": (CLEAN.replace("5.125", "oops"), r"line 3, column 'nir_902.5': 'oops' is not a number"),
    "a word after blank lines": (
        "Title\r\n\r\n" + CLEAN.replace("\n4,", "\n\nfour,").replace("\n", "\r\n"),
        r"line 7, column 'fat': 'four'",
    ),
    "a short row": (CLEAN.replace(",5.125,6", ""), r"line 3 has 3 cells where the header has 5"),
    "an unquoted decimal comma": (CLEAN.replace("5.125", "5,125"), r"line 3 has 6 cells"),
    "a long first row": (CLEAN.replace("0.25", "0,25"), r"line 2 has 6 cells"),
    "an open quote": (CLEAN.replace(",Nord", ',"Nord', 1), r"line 3 has a quote out of place"),
    "both decimal marks": (CLEAN.replace(",", ";").replace("9.75", "9,75"), r"line 4.*'9,75'.*--decimal ,"),
    "thousands": ('fat,site,nir_1,nir_2\n"1,250",a,3,4\n', r"decimals or thousands; give --decimal ,"),
    "thousands with semicolons": ("fat;site;nir_1;nir_2\n1.250;a;3;4\n", r"give --decimal \."),
    "nothing": ("\n\n", r"is empty"),
    "no bytes": ("", r"is empty"),
    "UTF-16 with no mark": (CLEAN.replace("ü", "u").encode("utf-16-le"), r"give its --encoding"),
    "an unknown separator": (CLEAN.replace(",", "~"), r"one column.*--separator"),
    "a mistyped column": (CLEAN.replace("fat", "fatt"), r"no column 'fat'; the closest names are 'fatt'"),
    "a mistyped curve": (CLEAN.replace("nir", "nirs"), r"no curve 'nir'; the closest names are 'nirs'"),
    "twin columns": (each_line(lambda line: line + ",fat"), r"several columns named 'fat' \(1, 6\)"),
    "twin positions": (CLEAN.replace("905", "900.0"), r"two columns at position 900"),
    "half a gzip file": (gzip.compress(CLEAN.encode())[:-20], r"cannot be read to its end"),
    "half a Parquet file": (b"PAR1" + bytes(40), r"cannot be read as Parquet"),
    "half a workbook": (b"PK\x03\x04" + bytes(40), r"cannot be read as a spreadsheet"),
}


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_file_is_refused_with_the_cause(read, name):
    contents, message = FAULTS[name]
    with pytest.raises(ValueError, match=rf"a \[1\]\.csv.*{message}"):
        read(contents)


def test_a_stray_word_in_row_500000_is_named_by_file_line_and_column(read):
    row = "1.5,a,1,2,3\n"
    with pytest.raises(ValueError, match=r"a \[1\]\.csv, line 500001, column 'nir_905': 'error'"):
        read(CLEAN.splitlines(keepends=True)[0] + row * 499_999 + "1.5,a,1,2,error\n" + row * 1000)


def test_rows_keep_their_order_across_blocks_and_threads(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    rows = "".join(f"{index},a,1,2,3\r\n" for index in range(3000))
    assert_array_equal(read("fat,site,nir_1,nir_2,nir_3\r\n" + rows)[0][:, -1], np.arange(3000))


@pytest.mark.parametrize("unused", ["_as_numbers", "_as_text"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_cells_read_as_numbers_or_as_text_give_the_same_rows(read, monkeypatch, unused, end):
    random = np.random.default_rng(0)
    numbers = random.normal(size=(300, 4)) * 10.0 ** random.integers(-30, 30, (300, 4))
    numbers[:, :3][random.random((300, 3)) < 0.2] = np.nan
    sites = random.choice(["Müller", "7", "Nord"], 300).tolist()
    lines = [f"{d},a b,{site},{b},{a},{c}" for (a, b, c, d), site in zip(numbers, sites, strict=True)]
    text = end.join(["fat,unused,site,nir_2,nir_1,nir_3", *lines, ""]).replace("nan", "")
    monkeypatch.setattr(delimited.DelimitedTable, unused, lambda *_: None)
    result = read(text)
    assert_array_equal(result[0], numbers)
    assert result[1] == sites


def test_options_settle_what_a_file_leaves_open(read):
    assert_clean(read(CLEAN.replace(",", "~"), separator="~"))
    assert_clean(read(CLEAN.replace(",,", ",-999.0,"), missing=("-999",)))
    assert_clean(read(CLEAN.replace(",,", ",#DIV/0!,"), missing=("#DIV/0!",)))
    assert read(CLEAN.replace("Müller", "Юг").encode("cp1251"), encoding="cp1251")[1][0] == "Юг"
    assert read('fat,site,nir_1,nir_2\n"1,250",a,3,4\n', decimal=",")[0][0, -1] == 1.25


def test_a_late_byte_of_another_encoding_is_named(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    text = CLEAN.replace("ü", "u") + "1,Süd,1,2,3\n"
    with pytest.raises(ValueError, match=r"line 5 is not UTF-8 text; give the file's --encoding"):
        read(text.encode("cp1252"))


def test_a_mistyped_position_is_pointed_out(read):
    remarks = Remarks()
    read(CLEAN.replace("nir_905", "nir_9O5"), remarks=remarks)
    assert remarks.notes == ["These columns are not on the grid of 'nir' and were not used: 'nir_9O5'."]


def test_parquet_reads_as_csv_does(read, tmp_path):
    columns = {
        "nir_905": pa.array(["3", "6", "9.75"]),
        "nir_902.5": pa.array([None, 5.125, 8], pa.float32()),
        "nir_900": [0.25, -1e-12, 7],
        "site": pa.array(SITES).dictionary_encode(),
        "fat": [1.5, 2.5, 4],
        "unused": [[1], [2], [3]],
    }
    pq.write_table(pa.table(columns), tmp_path / "a [1].csv", row_group_size=2)
    assert_clean(read(None))
    with pytest.raises(ValueError, match=r"column 'unused' holds list"):
        read(None, Layout(curves=("nir",), responses=("unused",)))


def test_a_workbook_reads_at_full_precision_and_asks_which_sheet(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Meat"
    book.active["B2"] = "A title"
    book.active.append(["fat", "site", 900, 902.5, 905])
    for site, (*curve, fat) in zip(SITES, NUMBERS, strict=True):
        book.active.append([fat, site, *(None if np.isnan(value) else value for value in curve)])
    book.create_sheet("Empty")
    book.save(tmp_path / "a [1].csv")
    assert_clean(read(None))

    book.create_sheet("Notes").append(["measured", "twice"])
    book.active["D5"] = "oops"
    book.save(tmp_path / "a [1].csv")
    with pytest.raises(ValueError, match="the sheets 'Meat', 'Notes'; choose one with --sheet"):
        read(None)
    with pytest.raises(ValueError, match=r"row 5, column '902.5': 'oops'"):
        read(None, sheet="meat")


def test_patterns_expand_in_counting_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("day10.csv", "day2.csv", "a.csv"):
        (tmp_path / name).touch()
    assert expand(["day*.csv", "a.csv"]) == ["day2.csv", "day10.csv", "a.csv"]
    with pytest.raises(ValueError, match=re.escape("there is no file 'week*.csv'")):
        expand(["week*.csv"])
    with pytest.raises(ValueError, match="is a folder"):
        expand(["."])
