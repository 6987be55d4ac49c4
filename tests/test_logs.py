"""Logs as people save them: formats, columns, numbers, times and bad cells."""

import io
import re
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import CLEAN, timed, workbook

import bandit_pp as bp
from bandit_pp.errors import InputError
from bandit_pp.logs.reading import locate

EXPECTED = pd.DataFrame(
    {"arm": pd.Categorical(list("bab"), categories=["b", "a"]), "reward": [0.5, -2, 1200.25]}
)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.strip(),
        *(CLEAN.replace("\n", end) for end in ["\r\n", "\r", ",\n", "\n\n", "\n  \n", "\n,\n"]),
        *(CLEAN.replace(",", separator) for separator in [";", "\t", "|", " , "]),
        'Pilot, "by arm\n\nArm,all\n' + CLEAN.replace("arm,reward", " ARM,Reward "),
        '"reward", "arm"\n"0.5", "b"\n"\u22122", "a"\n"1,200.25", "b"\n',
        "sep=;\narm;reward\nb;0,5\na;-2\nb;1.200,25\n",
        "arm;reward\nb;5,0E-1\na;-2\nb;1\xa0200,25\n",
    ],
)
def test_files_as_people_save_them(read, text):
    assert_frame_equal(read(text), EXPECTED)


def test_every_format_gives_the_same_log(read):
    rows = [["Pilot"], [], ["Arm", None, "Reward"], ["b", 1, 0.5], [], ["a", 2, "-2"]]
    book = workbook(notes=[["read me"]], empty=[], data=[*rows, ["b", 3, 1200.25]])
    log = read(book, "pilot.xlsx")
    assert_frame_equal(log, EXPECTED)
    assert locate(log, 1) == "row 6 of sheet 'data' of pilot.xlsx"
    assert_frame_equal(read(log.to_parquet(), "pilot.parquet"), EXPECTED)
    assert_frame_equal(bp.read_log(log.astype(object).set_index("arm")), EXPECTED)
    assert_frame_equal(read(CLEAN.encode("utf-16"), encoding="utf-16"), EXPECTED)


def test_sheets_are_chosen_not_guessed(read):
    header = ["arm", "reward", "time"]
    rows = [[1, 1.234, datetime(2024, 2, 1)], [2, "0,5", "2024-01-05"]]
    book = workbook(one=[header, ["a", True, 1]], two=[header, *rows])
    for sheet in ["Two", 1]:
        log = read(book, "log.xlsx", sheet=sheet)
        assert log[["arm", "reward"]].to_numpy().tolist() == [["2", 0.5], ["1", 1.234]]
    for sheet in [None, "three"]:
        with pytest.raises(InputError, match=r"sheet= one of \['one', 'two'\]"):
            read(book, "log.xlsx", sheet=sheet)


def test_names_stay_text_and_words_become_rewards(read):
    log = read("arm,reward\nNA,yes\nNone,No\n007,TRUE\n NA ,false\ncafé,1\ncafe\u0301,0\n")
    assert list(log["arm"].cat.categories) == ["NA", "None", "007", "café"]
    assert log["arm"].cat.codes.tolist() == [0, 1, 2, 0, 3, 3]
    assert log["reward"].tolist() == [1, 0, 1, 0, 1, 0]


def test_successes_become_two_rows(read):
    log = read("arm,successes,trials,cost\nz,0,0,1\na,3,10,2\nb,5,5,4\n")
    assert log.to_numpy().tolist() == [["a", 1, 3, 2], ["a", 0, 7, 2], ["b", 1, 5, 4]]
    assert list(log.dtypes.astype(str)) == ["category", "float64", "int64", "float64"]
    assert list(log["arm"].cat.categories) == ["a", "b"]
    assert [locate(log, i) for i in range(3)] == [f"line {n} of pilot.csv" for n in (3, 3, 4)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"reward": 1, "count": 2, "cost:Staff": 3, "time": 5}),
        ({"reward": "time", "count": False, "cost": "money"}, {"reward": 5, "cost": 4}),
        (
            {"cost": ["money", "cost:Staff"], "time": False},
            {"reward": 1, "count": 2, "cost:money": 4, "cost:Staff": 3},
        ),
        (
            {"successes": "reward", "count": "reward", "cost": {"gold": "money"}},
            {"reward": 1, "count": 1, "cost:gold": 4, "time": 5},
        ),
    ],
)
def test_choice_of_columns(read, options, expected):
    log = read("arm,reward,Count,Cost:Staff,money,time\na,1,2,3,4,5\n", **options)
    assert log.to_dict("records") == [{"arm": "a", **expected}]
    assert_frame_equal(bp.read_log(log), log)


@pytest.mark.parametrize(
    "times",
    [
        ("2024-02-01", "2024-01-31"),
        ("01/02/2024", "31/01/2024"),
        ("2/1/24", "1/31/24"),
        ("01.02.2024 00:00", "31.01.2024 00:00"),
        ("2024/02/01", "31 Jan 2024"),
        ("2024-02-01", "31-01-2024"),
    ],
)
def test_date_spellings(read, times):
    log = read(timed(*times))
    assert log["time"].tolist() == [datetime(2024, 1, 31), datetime(2024, 2, 1)]
    assert log["reward"].tolist() == [1, 0]
    assert_frame_equal(bp.read_log(log), log)


@pytest.mark.parametrize(
    ("times", "options", "order"),
    [
        ((10, 9, 10, 9), {}, [1, 3, 0, 2]),
        ((2**60 + 1, 2**60), {}, [1, 0]),
        (("1,5", "1,25"), {}, [1, 0]),
        (("01/02/2024", "02/01/2024"), {"dayfirst": True}, [1, 0]),
        (("01/02/2024", "02/01/2024"), {"dayfirst": False}, [0, 1]),
        (("2024-10-27T02:10+01:00", "2024-10-27T02:30+02:00"), {}, [1, 0]),
    ],
)
def test_rows_are_stably_sorted_by_time(read, times, options, order):
    assert read(timed(*times), **options)["reward"].tolist() == order


def test_one_currency_sign_and_grouped_counts(read):
    log = read('arm,reward,count\na,$32.46,"1,940"\nb,-$5,12\nb,"$1,000.50",3\n')
    assert log["reward"].tolist() == [32.46, -5, 1000.5]
    assert log["count"].tolist() == [1940, 12, 3]
    assert read("arm;reward\na;1.234,50 €\nb;7 €\n")["reward"].tolist() == [1234.5, 7]
    with pytest.raises(InputError, match="plain finite number"):
        read("arm,reward\na,$1\nb,€1\n")


def test_decimal_settles_an_ambiguous_number(read):
    assert read("arm,reward\na,1.234\n")["reward"][0] == 1.234
    assert read("arm;reward\na;1.234\n", decimal=".")["reward"][0] == 1.234
    assert read("arm;reward\na;1.234\n", decimal=",")["reward"][0] == 1234


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "pilot.csv is empty"),
        ("arm,reward", "no pulls"),
        ("arm,reward\n,\n", "no pulls"),
        ("Title\ngroup;score\na;1\n", "no column 'arm'.*'group', 'score'.*arm="),
        ("arm,reward,Reward\na,1,2\n", "2 columns named 'reward'"),
        ("arm,reward,note\na,1,\n,,late\n", "'arm' is empty in line 3"),
        ("arm,reward\na,1\n\nb,\nb,\n", "'reward' is empty in line 4 of pilot.csv .the first of 2"),
        *(
            (f"arm,reward\na,1\nb,{cell}\n", f"'{cell}' in line 3")
            for cell in ["NaN", "inf", "1e999", "n/a", "5%", "#DIV/0!", "\u0662"]
        ),
        ("arm,reward\na,0,5\n", "2 cells but line 2 of pilot.csv has 3"),
        ("arm,reward\na,1\nb\n", "line 3 of pilot.csv has 1"),
        ('arm,reward,note\na,1,"oops\nb,0,\n', "line 2.*quotation"),
        ("arm,reward\nDrug,1\ndrug,0\n", "'Drug' .line 2.*'drug' .line 3"),
        ("arm,reward\nA,1\n\uff21,0\n", "'A' .line 2.*'\uff21' .line 3"),
        ("arm,reward\na,1\nb,2\nTotal,3\n", "line 4.*totals"),
        ("arm;reward\na;1.234\n", "'1.234' in line 2.*decimal="),
        ('arm,reward\na,2\na,"1,234"\n', "'1,234' in line 3.*decimal="),
        ("arm;reward\na;0.5\na;1.5\na;0,5\n", "'0,5' in line 4.*mixes"),
        ("arm,reward,count\na,1,2.5\n", "'2.5' in line 2.*whole"),
        ("arm,reward,count\na,1,0\n", "Every count"),
        ("arm,reward,cost\na,1,-1\n", "'-1' in line 2.*at least 0"),
        ("arm,reward,cost,cost:staff\na,1,1,1\n", "both 'cost'"),
        ("arm,successes,count\na,3,2\n", "'3' in line 2.*no more successes"),
        ("arm,successes\na,3\n", "no column 'count'"),
        (timed("01/02/2024"), "'01/02/2024' in line 2.*dayfirst="),
        (timed("13/01/2024", "01/13/2024"), "line 3.*one order"),
        (timed("2024-01-01", ""), "empty in line 3"),
        (timed("2024-02-30"), "line 2.*dates such as"),
        (timed("1700", "1950-01"), "line 3.*only numbers or only dates"),
        (timed("10:30"), "line 2.*dates such as"),
        (timed("2024-01-01 10:00Z", "2024-01-01 11:00"), "line 3.*time zone"),
        ("arm,reward\ncafé,1\n".encode("cp1252"), "encoding="),
        pytest.param(workbook(log=[["arm", "reward"]])[:-99], "not a readable .xlsx", id="xlsx"),
        pytest.param(workbook(log=[]), "no column 'arm'", id="empty xlsx"),
        pytest.param(EXPECTED.to_parquet()[:-99], "not a readable Parquet", id="parquet"),
    ],
)
def test_bad_files_name_the_culprit(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("no such log.csv", "Cannot read no such log.csv"),
        ([1, 2], "is a list"),
        (EXPECTED.iloc[:0], "no pulls"),
        (EXPECTED.assign(reward=[1, np.nan, 0]), "empty in row 1"),
        (EXPECTED.assign(reward=pd.array([True, None, False])), "empty in row 1"),
        (EXPECTED.assign(reward=[1, 0, np.inf]), "inf in row 2"),
        (EXPECTED.assign(reward=[1, [0, 1], 0]), r"\[0, 1\] in row 1"),
        (EXPECTED.assign(reward=pd.Timestamp("2024-01-01")), "row 0"),
        (EXPECTED.assign(arm=["a", None, "b"]), "empty in row 1"),
        (EXPECTED.assign(arm=["a", ["b"], "b"]), "row 1"),
    ],
)
def test_bad_sources_name_the_culprit(source, message):
    with pytest.raises(InputError, match=message):
        bp.read_log(source)


def test_the_source_and_the_result_are_independent():
    source = EXPECTED.assign(time=[1, 2, 3])
    log = bp.read_log(source)
    log.loc[0, ["reward", "time"]] = 9
    assert_frame_equal(source, EXPECTED.assign(time=[1, 2, 3]))


def test_a_filtered_log_is_read_afresh(read):
    log = read(CLEAN)
    again = bp.read_log(log[log["arm"] == "a"])
    assert_frame_equal(again, pd.DataFrame({"arm": pd.Categorical(["a"]), "reward": [-2.0]}))
    assert locate(again, 0) == "row 0"


@pytest.mark.parametrize(("note", "lines"), [("x", [7, 4]), ('"x\ny"', [8, 4])])
def test_locate_counts_the_lines_of_the_file(read, note, lines):
    log = read(f"Pilot\n\narm,reward,time,note\na,1,9,{note}\n\n,,,\nb,0,2,\n")
    for frame in (log, bp.read_log(log)):
        assert [locate(frame, i) for i in (0, 1)] == [f"line {n} of pilot.csv" for n in lines]
    assert not log.attrs
    assert locate(log.iloc[::-1], 0) == "row 0"
    log.loc[0, "reward"] = 7
    assert locate(log, 0) == "row 0"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "time",
    [
        *(
            f"2024-11-03 {clock}"
            for clock in [
                *("10:00 UTC+02:00", "10:00 GMT+0200", "10:00utc+2", "10:00 UTC +02:00"),
                *("10:00 (UTC+02:00)", "03:00 GMT-5", "03:00 UTC\u221205:00", "03:00 UTC - 5"),
                *("13:30 UTC+5:30", "08:00 GMT", "08:00Z", "04:00 EDT", "03:00 EST", "3AM EST"),
                *("3:00 a.m. EST", "5:00 PM JST", "10:00 CEST", "10:00 +2", "10am +0200"),
                *("16:00:00 +0800 CST", "09:00+01:00[Europe/Paris]"),
            ]
        ),
        "Sun Nov 03 2024 09:00:00 GMT+0100 (Central European Standard Time)",
        "Sun Nov  3 03:00:00 EST 2024",
        "SUN 3 NOV 2024 00:00 PST",
        "03:00 3 Nov 2024 EST",
        "2024-11-03 PST",
        "20241103T100000+0200",
        "2024-11-03T10:00:00+02:00",
    ],
)
def test_zones_are_read_as_people_mean_them(read, time):
    log = read(timed("2024-11-03 09:00+00:00", time))
    assert log["time"].tolist() == [pd.Timestamp(f"2024-11-03 {h}:00Z") for h in ("08", "09")]
    assert log["reward"].tolist() == [1, 0]
    assert str(log["time"].dtype) == "datetime64[us, UTC]"


@pytest.mark.parametrize(
    "zone", ["CST", "IST", "ET", "AT", "B", "EST+1", "Z+02", "Asia/Tokyo", "Etc/GMT+2"]
)
def test_other_zones_are_refused_by_name(read, zone):
    with pytest.raises(InputError, match=f"line 3.*zone '{re.escape(zone)}'.*offset"):
        read(timed("2024-11-03 09:00 EST", f"2024-11-03 10:00 {zone}"))


def test_words_in_capitals_are_not_all_zones(read):
    log = read(timed("SAT 2ND MARCH 2024 AT 1:00 PM", "01-MAR-2024 9:00 A.M."))
    assert log["time"].tolist() == [datetime(2024, 3, 1, 9), datetime(2024, 3, 2, 13)]
    with pytest.raises(InputError, match="line 3.*every row or in none"):
        read(timed("2024-11-03 09:00", "2024-11-03 10:00 EST"))


@pytest.mark.parametrize(
    ("row", "column"),
    [(["=A2", "=B2", "=C2"], "arm"), (["a", "=1+1", 2], "reward"), (["a", 1, "=C2+1"], "time")],
)
@pytest.mark.parametrize("missing", ["refuse", "drop"])
def test_formulas_with_no_saved_value_are_refused(read, row, column, missing):
    book = workbook(log=[["arm", "reward", "time"], ["a", 1, 1], [], row])
    message = f"'{column}' is a formula with no saved value in row 4 of log.xlsx.*save it again"
    with pytest.raises(InputError, match=message):
        read(book, "log.xlsx", missing=missing)


def test_saved_formulas_give_their_values(read):
    book = workbook(log=[["arm", "reward", "note"], ["a", "=1+1", "=NOW()"], ['=""', '=""']])
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(saved, "w") as new:
        for part in old.namelist():
            xml = re.sub(rb"(1\+1</f>)<v ?(/>|></v>)", rb"\1<v>2</v>", old.read(part))
            new.writestr(part, xml.replace(b'><f>""', b' t="str"><f>""'))
    assert read(saved.getvalue(), "log.xlsx").to_numpy().tolist() == [["a", 2]]


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#NAME?", "#NV", "Err:502"])
def test_error_cells_are_not_arms(read, error):
    rows = [["arm", "reward"], ["#1", "1"], ["NA", "0"], [error, "1"]]
    for content in ["\n".join(map(",".join, rows)), workbook(log=rows)]:
        with pytest.raises(InputError, match=f"'{re.escape(error)}' in (line|row) 4 .*error"):
            read(content, missing="drop")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('"dose" "painfree" "ntrt"\n0 13 133\n', "separated by spaces.*write.csv"),
        ('"arm" "reward"\n"1" "a b" 0,5\n', "separated by spaces.*write.csv"),
        ("arm   reward\na     1\n\n", "separated by spaces.*read_csv"),
        ('"arm"\t"reward"\n"1"\t"a"\t1\n', "line 2.*row names"),
        ("drug,placebo\n1,0\n1,\n", "'drug', 'placebo'.*one column for each arm.*melt"),
        ("Reward by arm\nscore\n1\n", "no column 'arm'.*with arm=.$"),
    ],
)
def test_other_layouts_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
