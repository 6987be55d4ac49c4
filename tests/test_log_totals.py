"""Rows of totals in a log are refused, and arms with such names are not."""

import io

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bandit_pp as bp
from bandit_pp.errors import InputError


def table(header, rows):
    return "\n".join([header, *rows.split(";")])


COUNTS, PULLS, MEANS = "arm,successes,trials", "arm,reward", "arm,reward,count"


@pytest.mark.parametrize(
    ("header", "rows", "line"),
    [
        (COUNTS, "All,80,2000;A,30,1000;B,50,1000", 2),
        (COUNTS, "A,30,1000;Total (2 arms),80,2000;B,50,1000", 3),
        (COUNTS, "A,30,1000;B,50,1000;GRAND TOTAL:,80,2001", 4),
        (COUNTS, "A,1,10;B,2,10;All,3,20;A,4,10;All,4,10;A,1,5;B,1,5", 4),
        (COUNTS, "Day 1 total,3,20;A,1,10;B,2,10;Day 2 total,9,20;A,4,10;B,5,10", 2),
        (COUNTS, "A,1,10;B,2,10;Subtotal,3,20;A,4,10;B,5,10;Subtotal,9,20;Total,12,40", 4),
        (COUNTS, "A,1,10;A,4,10;B,2,10;B,5,10;All,3,20;All,9,20", 6),
        (COUNTS, "All users,1,10;New users,2,10;All,3,20", 4),
        (COUNTS, "All,1,10;B,2,10;Total,3,20;All,4,10;B,5,10;Total,9,20", 4),
        (COUNTS + ",cost,time", "Total,3,20,,;A,1,10,1,1;B,2,10,1,1", 2),
        (PULLS, "Sum,3.3;a,1.11;b,2.21", 2),
        (PULLS, "a,1;b,0;Total,1", 4),
        (PULLS, "a,1;a,1;a Total,2;b,0;b,1;b Total,1;Grand Total,3", 4),
        (MEANS, "Overall,2.5,40;a,1,10;b,3,30", 2),
        (MEANS, "a,1,10;b,3,30;Total,2,40", 4),
    ],
)
def test_totals_are_refused_wherever_they_stand(read, header, rows, line):
    text = table(header, rows)
    with pytest.raises(InputError, match=f"line {line} of pilot.csv is the sum.*totals"):
        read(text)
    with pytest.raises(InputError, match=f"row {line - 2} is the sum"):
        bp.read_log(pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (COUNTS, "All,75,2000;A,30,1000;B,50,1000"),
        (COUNTS, "All,8010,200000;A,4000,100000;B,4000,100000"),
        (COUNTS, "All,30,1000;A,30,1000"),
        (COUNTS, "A,30,1000;B,50,1000;Total,40,1000"),
        (COUNTS, "A,30,1000;B,50,1000;Small,80,2000"),
        (COUNTS, "A,1,10;B,2,10;All,3,20;A,1,10;B,2,10;All,7,20"),
        (PULLS, "All,1;a,1;b,0"),
        (PULLS, "a,1;b,0;All,1;a,0;b,0;All,0"),
        (PULLS, "a,1;b,2;All,3;a,2;b,2;All,1"),
        (MEANS, "All,7,40;a,1,10;b,3,30"),
    ],
)
def test_an_arm_may_have_the_name_of_a_total(read, header, rows):
    log = read(table(header, rows))
    assert set(log["arm"]) == {row.split(",")[0] for row in rows.split(";")}
    assert_frame_equal(bp.read_log(log.copy()), log)
