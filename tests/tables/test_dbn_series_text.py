"""Index series as people save them in text: the clean file's values, or a clear refusal."""

import contextlib
import re
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from climens.dbn.preparation import Preparation, prepare
from climens.dbn.settings import Model
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import captured
from climens.tables.series import index_key, name_from_file
from climens.tables.text import decode, parse_series

VALUES = np.random.default_rng(0).standard_normal((36, 2)).round(3)
DATES = [date(1990 + row // 12, row % 12 + 1, 1) for row in range(36)]
BY_YEAR = [f"{1990 + n} " + " ".join(map(str, VALUES[12 * n : 12 * n + 12, 0])) for n in range(3)]
PSL = "\n".join([" 1990 1992", *BY_YEAR, " -7.5", " A trailer, 1 2 3", ""])


def table(header="date,AO,PNA", stamp="%Y-%m-%d", row="{0},{1},{2}"):
    lines = [row.format(day.strftime(stamp), *VALUES[n], n) for n, day in enumerate(DATES)]
    return "\n".join([header, *lines, ""])


def european(text):
    return text.replace(",", ";").replace(".", ",")


def parse(content, date_order=None):
    content = content.encode() if isinstance(content, str) else content
    return parse_series(decode(content, "ao.txt"), "ao.txt", date_order)


CLEAN = table()
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "decimal commas": european(CLEAN),
    "quoted decimal commas": re.sub(r"(\d)\.", r"\1,", table(row='{0},"{1}","{2}"')),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": ("Indices, °C\n" + CLEAN).encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "title rows": "Indices, 1990 to 1992,\nExported,2020-01-01\n\n" + CLEAN,
    "all at once": ("\ufeffIndizes;;\r\n" + european(table("Datum,ao,pna"))).encode(),
    "comments": "# base: 1979,2001\n" + CLEAN.replace("1991-01", "# a note\n1991-01"),
    "commented header": "# " + CLEAN,
    "letter case": table("DATE,ao,Pna"),
    "units row": table("date,AO,PNA\n,hPa,m"),
    "footer": CLEAN + ",,\nMean,0.1,0.2\nSource: synthetic\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "row numbers": table(",date,AO,PNA", row="{3},{0},{1},{2}"),
    "unnamed dates": table(",AO,PNA"),
    "no name above the dates": table("AO PNA", row="{0} {1} {2}"),
    "the dates' name on its own line": table("     AO  PNA\ntime", row="{0} {1} {2}"),
    "long": table("date,index,value", row="{0},AO,{1}\n{0},PNA,{2}"),
    "dates last": table("AO,PNA,when", row="{1},{2},{0}"),
    "a column of notes": table("date,AO,PNA,note", row='{0},{1},{2},"fine, really"'),
    "reversed": "\n".join(["date,AO,PNA", *CLEAN.splitlines()[:0:-1]]),
    "a row twice": CLEAN + CLEAN.splitlines()[-1],
    "year and month": table("Year,Month,AO,PNA", "%Y,%m"),
    "month names": table("yr,mon,AO,PNA", "%Y,%b"),
    "year, month and day": table("year,month,day,AO,PNA", "%Y,%m,15"),
    "decimal years": re.sub(
        r"(\d{4})@(\d+)",
        lambda m: f"{int(m[1]) + (int(m[2]) - 1) / 12:.2f}",
        table("time,AO,PNA", "%Y@%m"),
    ),
} | {
    stamp: table(stamp=stamp)
    for stamp in (
        *("%Y-%m", "%Y%m", "%Y%m%d", "%Y/%m/%d", "%m/%Y", "%b %Y", "%d-%b-%Y", '"%B %d, %Y"'),
        *("15/%m/%Y", "%m/15/%Y", "15.%m.%Y", "%Y-%m-%dT12:00:00Z", "%Y-%m-%d 00:00:00+01:00"),
    )
}
ONE_INDEX = {
    "PSL": PSL,
    "PSL with CRLF": PSL.replace("\n", "\r\n"),
    "years by months": "\n".join(["Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec", *BY_YEAR]),
    "years by months, no header": "\n".join(BY_YEAR),
    "value column": "# n_modes: 1\n" + table("date,value", row="{0},{1}"),
    "no header": table("", "%Y %m", "{0} {1}"),
}


@pytest.mark.parametrize("form", SAME | ONE_INDEX)
def test_every_form_gives_the_clean_values(form):
    series = parse((SAME | ONE_INDEX)[form])
    assert [index_key(one.name) for one in series] == ["ao", "pna"][: 1 + (form in SAME)]
    for one, values in zip(series, VALUES.T, strict=False):
        assert str(one.timeline) == "1990-01:1992-12"
        np.testing.assert_array_equal(one.values, values)


@pytest.mark.parametrize("cell", ["", "NA", "nan", "#N/A", "-99.99", "-999", "9999.9", "1e20"])
def test_missing_values(cell):
    values = parse(CLEAN.replace(str(VALUES[5, 1]), cell))[1].values
    assert np.flatnonzero(np.isnan(values)).tolist() == [5]


def test_psl_declares_its_own_missing_value():
    values = parse(PSL.replace(str(VALUES[5, 0]), "-7.50"))[0].values
    assert np.flatnonzero(np.isnan(values)).tolist() == [5]


def test_nines_among_like_values_are_data():
    (series,) = parse("date,slp\n" + "".join(f"2000-{m},{994.9 + m:.1f}\n" for m in range(1, 13)))
    assert series.values[4] == 999.9


def test_values_that_run_together(caplog):
    rows = "".join(f"1950 {month:2}  -0.7{month % 10}-99.90   86.0\n" for month in range(1, 13))
    pol, pt = parse(f" TITLE (1981-2010)\n\nyyyy mm   POL  PT    Expl. Var.\n\n{rows}")
    assert pol.values[0] == -0.71
    assert np.isnan(pt.values).all()
    assert "Expl. Var." in caplog.text


@pytest.mark.parametrize(("stamp", "order"), [("%d/%m/%Y", "dmy"), ("%m/%d/%Y", "mdy")])
def test_an_ambiguous_date_is_refused_until_the_order_is_given(stamp, order):
    one_year = "\n".join(table(stamp=stamp).splitlines()[:13])  # or twelve days of January
    with pytest.raises(InputError, match=r"line 3, column date: '0./0./1990'.*--date-order"):
        parse(one_year)
    assert str(parse(one_year, order)[0].timeline) == "1990-01:1990-12"


@pytest.mark.parametrize("stamp", ["%d.%m.%Y", "%m/%d/%Y"])
def test_the_only_order_that_gives_even_steps_is_taken(stamp):
    lines = table(stamp=stamp).splitlines()
    found = parse("\n".join(lines[:8] + lines[9:]))[0]
    assert str(found.timeline) == "1990-01:1990-07, 1990-09:1992-12"
    np.testing.assert_array_equal(found.values, np.delete(VALUES[:, 0], 7))


def test_serial_dates_of_a_spreadsheet():
    def serials(name, days):
        return "\n".join(
            [f"{name},AO", *(f"{d},{v}" for d, v in zip(days, VALUES[:, 0], strict=True))]
        )

    months = [(day - date(1899, 12, 30)).days for day in DATES]
    with captured() as said:
        assert str(parse(serials("date", months))[0].timeline) == "1990-01:1992-12"
        assert (
            str(parse(serials("date", range(32874, 32910)))[0].timeline) == "1990-01-01:1990-02-05"
        )
    assert [(m.is_warning, "spreadsheet" in m.text) for m in said] == [(False, True), (True, True)]
    with pytest.raises(InputError, match="spreadsheet's serial date"):
        parse(serials("mjd", range(47892, 47928)))


def test_the_enso_tables_of_cpc():
    seasons = ["DJF", "JFM", "FMA", "MAM", "AMJ", "MJJ", "JJA", "JAS", "ASO", "SON", "OND", "NDJ"]
    rows = [(day, *VALUES[n]) for n, day in enumerate(DATES)]
    oni = [f"  {seasons[d.month - 1]} {d.year} {27 + a:.3f} {a}" for d, a, _ in rows]
    (found,) = parse("\n".join([" SEAS  YR   TOTAL   ANOM", *oni]))
    assert (found.name, str(found.timeline)) == ("ao", "1990-01:1992-12")
    np.testing.assert_array_equal(found.values, VALUES[:, 0])
    commas = "\n".join(",".join(line.split()) for line in ["SEAS YR TOTAL ANOM", *oni])
    (found,) = parse(commas.replace("-", "\N{MINUS SIGN}"))
    np.testing.assert_array_equal(found.values, VALUES[:, 0])
    (found,) = parse("\n".join(["SEAS YR TOTAL ANOM", *oni[::3]]))
    assert (found.timeline.frequency, str(found.timeline)) == ("seasonal", "1990-01:1992-10")
    nino = [f"{d.year} {d.month} {25 + a:.3f} {a} {28 + b:.3f} {b}" for d, a, b in rows]
    found = parse("\n".join(["YR MON NINO1+2 ANOM NINO3.4 ANOM", *nino]))
    assert [series.name for series in found] == ["NINO1+2", "NINO3.4"]
    np.testing.assert_array_equal([series.values for series in found], VALUES.T)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace(str(VALUES[5, 1]), "about 3"), "line 7, column PNA: 'about 3'"),
        (CLEAN.replace(str(VALUES[5, 1]), "inf"), "line 7, column PNA: 'inf'"),
        (CLEAN.replace(str(VALUES[5, 1]), "1_0"), "line 7, column PNA: '1_0'"),
        (CLEAN.replace("1990-06", "1990-13"), "line 7.*not a date"),
        (CLEAN.replace("1990-06", "1990-05"), "AO has two values for 1990-05"),
        (CLEAN.rpartition(",")[0], "line 37: found 2 cells, expected 3"),
        (CLEAN.replace(".", ","), "line 2: found 5 cells, expected 3"),
        (table(stamp="15/%m/%y"), "four-digit year"),
        (table(""), "no header"),
        ('date,AO\n1990-01,"1,234"\n1990-02,"2,345"\n', "decimals or thousands"),
        ("date,AO,PNA\n", "no rows"),
        (PSL.replace("1990 1992", "1990 1995"), "line 5.*expected the year 1993"),
        ("\n".join(PSL.splitlines()[:3]), "cut short"),
        (bytes(range(256)), "binary data"),
    ],
    ids=lambda value: value if len(value) < 45 else "",
)
def test_refusals_name_the_cause(content, message):
    with pytest.raises(InputError, match=f"^ao.txt.*{message}"):
        parse(content)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("a/jra55.19790101_20011230.psa1_index.monthly.csv", "psa1"),
        ("nino3.4.long.anom.data", "nino34"),
        ("nao_plus.csv", "nao_plus"),
        ("1990.csv", "1990"),
    ],
)
def test_names_from_files(file, name):
    assert name_from_file(file) == name


PIECES = st.sampled_from(
    [
        *',;\t |"#\n\r.-/:e0',
        "-99.9",
        "1990",
        "0000",
        "9999",
        "13",
        "1e999",
        "²",
        "٣",
        "Jan",
        "year",
        "month",
        "day",
        "hour",
        "date",
        "1990-02-30",
        "1990-01-01 00:00:01",
        "1,5",
        "\x85",
        "",
    ]
)
EDITS = st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 2, 5, 20, 400]), PIECES)
TEXTS = [text for text in (SAME | ONE_INDEX).values() if isinstance(text, str)]


@st.composite
def damaged(draw):
    text = draw(st.sampled_from(TEXTS))
    for place, length, piece in draw(st.lists(EDITS, max_size=4)):
        at = int(place**3 * len(text))
        text = text[:at] + piece + text[at + length :]
    return text


@given(damaged() | st.lists(PIECES, max_size=60).map("".join) | st.text(), st.booleans())
def test_any_text_gives_finite_rows_or_a_refusal(tmp_path_factory, text, raw):
    path = tmp_path_factory.getbasetemp() / "fuzzed.txt"
    path.write_bytes(text.encode(errors="replace"))
    with contextlib.suppress(InputError):
        joined, rows = prepare([path], Preparation.parse(raw=raw), Model(1, 1), Job({}))
        assert np.isfinite(joined.values[[rows, rows - 1]]).all()


@given(st.binary())
def test_any_bytes_give_series_or_a_refusal(content):
    with contextlib.suppress(InputError):
        assert parse(content)


@given(
    st.lists(st.floats(-8, 8).map(lambda x: round(x, 4)), min_size=3, max_size=40),
    st.sampled_from([",", ";", "\t", " ", " | "]),
    st.sampled_from(["{:.4f}", "{:+.4f}", "{:.6e}"]),
    st.integers(1, 9000),
    st.booleans(),
)
def test_written_values_are_read_back(values, delimiter, form, year, with_comma):
    mark = "," if with_comma and delimiter != "," else "."
    lines = [f"time{delimiter}x"] + [
        f"{year + n // 12:04}-{n % 12 + 1:02}{delimiter}{form.format(value).replace('.', mark)}"
        for n, value in enumerate(values)
    ]
    (series,) = parse("\n".join(lines))
    assert series.values.tolist() == values
    assert series.timeline.label(0) == f"{year:04}-01"
