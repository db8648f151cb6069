"""The order of the labels in a ``by`` column: numbers as numbers, dates as dates, and the rest as text."""

from collections.abc import Callable

import duckdb

from slopewise.base.errors import Advice, OptionError

# A column with this share of numbers or of dates is such a column, and its other cells are mistakes.
_MOST = 0.75

_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_UNAMBIGUOUS = ("%Y/%m/%d", "%Y/%m", "%d/%b/%y", "%d/%b/%Y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y", "%b/%y")
_MONTHS = ("%b/%Y", "%B/%Y", "%m/%Y", "%b", "%B")


def _parser(*dates: str) -> str:
    """SQL for a label's timestamp in one of our formats, whichever marks stand between its day and month."""
    formats = [date + time for date in dates for time in (_TIMES if "%d" in date else ("",))]
    parts = r"'^(\w+)[-./ ]+(\w+)'", r"'^(\w+/\w+)[-./, ]+(\w+)'"
    slashed = rf"regexp_replace(regexp_replace(label, {parts[0]}, '\1/\2'), {parts[1]}, '\1/\2')"
    return f"try_strptime({slashed}, {formats})"


# DuckDB reads 1/2/11 as a date in the year 1, so only labels that open with a year reach a year-first parser.
_YEAR_FIRST = (
    rf"CASE WHEN regexp_matches(label, '^\d{{4}}\D') "
    f"THEN coalesce(try_cast(label AS TIMESTAMP), {_parser(*_UNAMBIGUOUS[:2])}) END"
)
_CLEAR = f"coalesce({_YEAR_FIRST}, {_parser(*_UNAMBIGUOUS[2:], *_MONTHS)})"
# %y comes first: %Y would take two digits for a year of the first century.
_DAY_FIRST = f"coalesce({_CLEAR}, {_parser('%d/%m/%y', '%d/%m/%Y')})"
_MONTH_FIRST = f"coalesce({_CLEAR}, {_parser('%m/%d/%y', '%m/%d/%Y')})"
_NUMBER = r"CASE WHEN label NOT LIKE '%\_%' ESCAPE '\' THEN try_cast(replace(label, ',', '.') AS DOUBLE) END"
# Long serial numbers can be equal as doubles.
_NUMBER_ORDER = rf"{_NUMBER}, CASE WHEN regexp_full_match(label, '\d{{16,}}') THEN label END"
# Runs of digits are padded, so that "day 2" comes before "day 10".
_TEXT_ORDER = (
    rf"regexp_replace(regexp_replace(label, '(\d+)', '{'0' * 11}\1', 'g'), '0*(\d{{12}})', '\1', 'g'), label"
)


def _format_option(date_format: str) -> Advice:
    return Advice(f"--date-format {date_format}", f"date_format={date_format!r}")


def label_order(
    database: duckdb.DuckDBPyConnection,
    name: str,
    as_text: bool,
    date_format: str | None,
    locate: Callable[[int], str],
    is_measured: bool = False,
) -> tuple[str, str]:
    """SQL that sorts the table ``labels (label, readings, origin)``, as "number", "date" or "text".

    Two readings of dates are as good if they give one order, unless time ``is_measured`` by them.
    """

    def ask(query: str) -> tuple:
        return database.execute(query).fetchone() or ()

    def share(key: str) -> float:
        return ask(f"SELECT sum(readings * ({key} IS NOT NULL)::INT) / sum(readings) FROM labels")[0] or 0.0

    def refuse_strays(key: str, kind: str, *advice: str | Advice) -> None:
        if stray := ask(f"SELECT origin, label FROM labels WHERE {key} IS NULL ORDER BY origin LIMIT 1"):
            raise OptionError(
                f"{locate(stray[0])}, column {name!r}: {stray[1]!r} is not a {kind} like the others; "
                "correct it, or give ",
                *advice,
            )

    as_labels = Advice(f"--text {name}", f"text=[{name!r}]")
    if as_text:
        return _TEXT_ORDER, "text"
    given = []
    if date_format is not None:
        given = [f"try_strptime(label, {duckdb.ConstantExpression(date_format)})"]
        try:
            given = given if share(given[0]) > 0 else []
        except duckdb.Error as error:
            raise ValueError(f"{date_format!r} is not a date format such as '%d/%m/%Y'") from error
    if not given and share(_NUMBER) >= _MOST:
        refuse_strays(_NUMBER, "number", as_labels)
        return _NUMBER_ORDER, "number"
    shares = {key: share(key) for key in given or (_DAY_FIRST, _MONTH_FIRST)}
    best, *rivals = (key for key in shares if shares[key] == max(shares.values()))
    if not given and shares[best] < _MOST:
        return _TEXT_ORDER, "text"
    refuse_strays(best, "date", Advice("--date-format", "date_format"), " or ", as_labels)
    for rival in rivals:
        ranks = f"rank() OVER (ORDER BY {best}) <> rank() OVER (ORDER BY {rival})"
        differs = f"WHERE {best} <> {rival}" if is_measured else f"QUALIFY {ranks}"
        if doubt := ask(f"SELECT origin, label FROM labels {differs} ORDER BY origin LIMIT 1"):
            mark = next((mark for mark in "/.-" if mark in doubt[1]), "/")
            year = "%Y" if len(doubt[1].split()[0].split(mark)[-1]) == 4 else "%y"
            raise OptionError(
                f"{locate(doubt[0])}, column {name!r}: {doubt[1]!r} could have its day or its month first; "
                "give ",
                _format_option(f"%d{mark}%m{mark}{year}"),
                " or ",
                _format_option(f"%m{mark}%d{mark}{year}"),
            )
    return best, "date"
