"""A log's spend column, and rows whose outcome is missing."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import CLEAN

import bandit_pp as bp
from bandit_pp.errors import InputError
from bandit_pp.logs.reading import dropped, locate


def test_spend_is_divided_among_the_pulls(read):
    text = "arm,successes,trials,Spent,cost\nA,30,1000,50,9\nB,400,20000,200,9\n"
    log = read(text, spend="spent")
    assert list(log) == ["arm", "reward", "count", "cost"]
    assert log["cost"].tolist() == [0.05, 0.05, 0.01, 0.01]
    assert_frame_equal(bp.read_log(log), log)


def test_spend_without_pulls_stays_with_its_arm(read):
    text = "arm,reward,count,paid\na,1,0,8\nb,1,2,6\na,1,1,1\na,0,3,6\nc,0,0,0\n"
    log = read(text, spend="paid")
    assert log[["arm", "cost"]].to_numpy().tolist() == [["b", 3], ["a", 3], ["a", 4]]
    with pytest.raises(InputError, match="'paid' is '5' in line 7.*no pulls"):
        read(text + "c,0,0,5\n", spend="paid")


SPENT = "arm,reward,count,spend,cost:staff,spend:fuel\na,1,2,10,3,8\n"


@pytest.mark.parametrize(
    ("options", "costs"),
    [
        ({}, {"cost:staff": 3}),
        ({"spend": "spend"}, {"cost": 5}),
        ({"spend": ["spend:fuel"]}, {"cost:staff": 3, "cost:fuel": 4}),
        ({"spend": ["cost:staff"]}, {"cost:staff": 1.5}),
        ({"spend": {"Staff": "spend"}}, {"cost:Staff": 5}),
        ({"spend": {"x": "spend"}, "cost": {"y": "spend:fuel"}}, {"cost:x": 5, "cost:y": 8}),
        ({"spend": "spend", "count": False}, {"cost": 10}),
    ],
)
def test_spend_by_resource(read, options, costs):
    log = read(SPENT, **options)
    assert log.filter(like="cost").to_dict("records") == [costs]
    assert_frame_equal(bp.read_log(log), log)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spend": "spend", "cost": "count"}, "cost= names 'count' and spend= names 'spend'"),
        ({"spend": {"staff": "spend"}, "cost": ["cost:staff"]}, "one of them for each resource"),
        ({"spend": "spend", "cost": ["cost:staff"]}, "both as dicts"),
        ({"spend": "paid"}, "no column 'paid'.*spend="),
    ],
)
def test_bad_spend(read, options, message):
    with pytest.raises(InputError, match=message):
        read(SPENT, **options)


@pytest.mark.parametrize("mark", ["", " ", "NA", "n/a", "NaN", "NULL", "#N/A", "None", "."])
def test_missing_outcomes_are_dropped_on_request(read, mark):
    text = f"arm,reward,cost\na,{mark},?\nb,0.5,1\na,{mark},\na,2,1\nb,{mark},1\nc,3,1\n"
    with pytest.raises(InputError, match='line 2.*missing="drop"'):
        read(text)
    with pytest.warns(UserWarning, match="pilot.csv.*: 2 of arm 'a', 1 of arm 'b'.$"):
        log = read(text, missing="drop")
    assert log.to_numpy().tolist() == [["b", 0.5, 1], ["a", 2, 1], ["c", 3, 1]]
    for frame in (log, bp.read_log(log), bp.read_log(bp.read_log(log), missing="drop")):
        assert_frame_equal(frame, log)
        assert dropped(frame) == {"a": 2, "b": 1}
        assert [locate(frame, i) for i in range(3)] == [f"line {n} of pilot.csv" for n in (3, 5, 7)]
    assert dropped(log.iloc[1:]) == dropped(read(CLEAN, missing="drop")) == {}


@pytest.mark.parametrize("dtype", [float, object, "Int64", "string", "category", "double[pyarrow]"])
def test_missing_successes_and_counts_take_their_spend_along(dtype):
    numbers = {"successes": [1, None, 2], "trials": [4, 5, None], "paid": [8, 70, 90]}
    source = pd.DataFrame(numbers).astype(dtype).assign(arm="a")
    with pytest.warns(UserWarning, match="2 of arm 'a'"):
        log = bp.read_log(source, spend="paid", missing="drop")
    assert log.to_numpy().tolist() == [["a", 1, 1, 2], ["a", 0, 3, 2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *(
            (f"arm,reward\na,NA\na,1\na,{cell}\n", f"'{cell}' in line 4.*or delete the row.$")
            for cell in ["oops", "-", "inf", "#DIV/0!"]
        ),
        ("arm,reward,cost\na,NA,1\na,1,NA\n", "'cost' is 'NA' in line 3.*or delete the row.$"),
        ("arm,reward\na,1\n,NA\n", "'arm' is empty in line 3"),
        ("arm,reward\na,1\nb,NA\nb,\n", "No pull of arm 'b'.*line 3"),
        ("arm,reward\na,NA\n", "No pull of arm 'a'.*line 2"),
        ("arm,successes,count\na,1,2\nb,0,0\nb,NA,5\n", "No pull of arm 'b'.*line 4"),
        ("arm,successes,count\na,1,2\na,NA,5\nb,2,4\nTotal,3,11\n", "line 5.*totals"),
        ("arm,successes,count\na,1,2\na,NA,5\nb,2,4\nTotal,3,6\n", "line 5.*totals"),
    ],
)
def test_dropping_hides_no_other_fault(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, missing="drop")


def test_missing_is_checked(read):
    with pytest.raises(InputError, match="missing is 'skip'.*'refuse', 'drop'"):
        read(CLEAN, missing="skip")
