"""The command line, the page and the plots."""

import html
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.text import Text
from support import COIN, ROOT, P, model

import bandit_pp as bp
from bandit_pp.cli import main

NAMES = ["<b>&", "$5 and $10", r"_$\frac$"]
AWKWARD = f"""'''<script>alert(1)</script>'''
import bandit_pp as bp
pair = bp.families.Bernoulli().restricted_to(p=[0.2, 0.5, 0.8])
arms = dict(zip({NAMES!r}, (pair.at(p=p) for p in (0.2, 0.5, 0.8))))
bandit = bp.Bandit(arms, bp.Budget({{"<i>$_$": [1, 4, 5]}}, 3))
policies = [bp.policies.Thompson(label="_<u>$^$")]
"""
QUICK = ["--horizon", "300", "--runs", "20"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("path", sorted((ROOT / "models").glob("*.py")), ids=lambda path: path.stem)
def test_every_model_has_a_report(path, tmp_path, capsys):
    assert main(["report", str(path), "--output", "out/page.html", *QUICK]) == 0
    page, bandit = (tmp_path / "out/page.html").read_text(), model(path.stem)["bandit"]
    constant = f"{bp.lower_bound(bandit).constant:.6g}"
    assert f"M = {constant}" in capsys.readouterr().out
    assert constant in page
    assert all(
        source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]{5})', page)
    )
    assert ("<h2>Lock-on</h2>" in page) == (path.stem in ("two_machines", "arrivals"))
    assert xr.load_dataset(tmp_path / "out/page.nc")["arm"].values.tolist() == list(bandit.names)


def test_names_stay_text_in_the_page(tmp_path):
    (tmp_path / "odd.py").write_text(AWKWARD)
    assert main(["report", "odd.py", *QUICK]) == 0
    page = (tmp_path / "report.html").read_text()
    assert not re.search("<(b|i|u|script)>", page)
    assert all(html.escape(name) in page for name in NAMES)


def test_names_stay_text_in_plots():
    bandit = bp.Bandit(
        {name: COIN.at(p=0.2 + i / 4) for i, name in enumerate(NAMES)}, bp.Budget([1, 4, 5], 3)
    )
    runs = bp.simulate(bandit, dict.fromkeys(NAMES, P.Thompson()), horizon=50, runs=5)
    fit = bp.fit(pd.DataFrame({"arm": NAMES, "reward": 1}), COIN)
    shares = bp.plots.sweep_lines(bp.sweep(bandit, per_round=[1, 2, 5]), "shares")
    for ax in (
        bp.plots.hull(bandit),
        bp.plots.regret(runs),
        bp.plots.regret_tails(runs),
        bp.plots.local_times(runs),
        bp.plots.posterior_means(fit),
        shares,
    ):
        ax.figure.canvas.draw()
        assert set(NAMES) <= {
            text.get_text() for text in ax.findobj(Text) if not text.get_parse_math()
        }
    assert "<b>" not in bp.lower_bound(bandit)._repr_html_()


def test_plots_show_the_numbers():
    bandit = model("five_arms")["bandit"]
    bound, runs = bp.lower_bound(bandit), bp.simulate(bandit, horizon=100, runs=9, seed=1)
    mean, forecast = bp.plots.regret(runs, bound=bound).lines
    assert forecast.get_ydata()[-1] == bound.forecast(100)
    assert mean.get_ydata() == pytest.approx(runs["regret"].mean("run")[0].values)
    longer = bp.simulate(bandit, bp.policies.BlockUCB(), runs=9, seed=1)
    asymptote = bp.plots.regret(longer, bound=bound).lines[2]
    assert asymptote.get_ydata() == pytest.approx(20 / 3 * np.log(longer["time"].values))
    ax = bp.plots.hull(bound)
    assert ax.lines[0].get_xydata()[:4].tolist() == [[1, 1.5], [3, 3], [6, 4.5], [10, 5]]
    bars = [[[1, 1.5], [1, 2]], [[8, 4], [8, 5.5]], [[10, 5], [10, 6.5]]]
    assert np.array(ax.collections[0].get_segments()) == pytest.approx(np.array(bars))


def test_a_report_from_a_log(tmp_path, capsys):
    rows = [
        f"{arm};{alive}"
        for arm, ones in (("new, dear", 80), ("old", 50))
        for alive in [1] * ones + [0] * (100 - ones)
    ]
    (tmp_path / "pilot.csv").write_text("\n".join(["Pilot", "Group;Alive", *rows]))
    options = [
        "--arm",
        "group",
        "--reward",
        "alive",
        "--costs",
        "old=1",
        "new, dear=3",
        "--per-round",
        "2",
    ]
    assert main(["report", "pilot.csv", *options, *QUICK]) == 0
    value = float(re.search(r"z = ([\d.]+) \(95% interval", capsys.readouterr().out)[1])
    assert value == pytest.approx(0.65, abs=0.01)
    page = (tmp_path / "report.html").read_text()
    opening = "higher is better, a mix of “new, dear” (50%) and “old” (50%) is the choice."
    assert page.index(opening) < page.index("This is settled") < page.index("Regret constant")


def test_a_report_on_a_total_with_a_control_arm(tmp_path, capsys):
    (tmp_path / "pilot.csv").write_text("arm,deaths,count\na,30,100\nb,22,100\nc,20,100")
    budget = "--costs a=1 b=2 c=6 --total 900 --rounds 300 --min-share a=0.2 --minimize --runs 20"
    assert main(["report", "pilot.csv", "--successes", "deaths", *budget.split()]) == 0
    page, runs = (tmp_path / "report.html").read_text(), xr.load_dataset("report.nc")
    assert "“deaths”, where lower is better, a mix of “b” (50%), “c” (30%) and “a” (20%)" in page
    assert re.search(r"not settled.* about [\d,]+ more pulls", page)
    assert "“a” gets at least 20% of the pulls" in page
    assert not re.search(
        r"\d\.0*[1-9]\d{3}", re.sub('src="[^"]*"', "", page.partition("<details>")[0])
    )
    assert (runs["pulls"].sel(time=300) @ xr.DataArray([1, 2, 6], dims="arm")).max() <= 900


def test_a_barely_tried_arm_gives_no_false_length(tmp_path, capsys):
    (tmp_path / "l.csv").write_text("arm,successes,count\nsmall,2,3\nbig,550,880")
    assert main(["report", "l.csv", *QUICK]) == 0
    first, _, third, *_ = capsys.readouterr().out.splitlines()
    assert "“big” looks best" in first
    assert "“small” may be better. The estimates are still too rough" in third


def test_a_policy_keeps_its_look_across_figures():
    policies = [P.EqualSplit(), P.Thompson(), P.KLUCB(), P.Thompson(label="mine")]
    runs = bp.simulate(model("five_arms")["bandit"], policies, horizon=50, runs=5)
    whole = bp.plots.regret(runs).lines
    part = bp.plots.regret_tails(runs.isel(policy=[3, 2])).lines[::2]
    assert [line.get_color() for line in part] == [whole[3].get_color(), whole[2].get_color()]
    assert len({line.get_marker() for line in whole}) == 4


def test_a_problem_that_no_policy_can_play_still_gets_its_bound(tmp_path, capsys):
    source = (
        "import bandit_pp as bp\nbandit = bp.Bandit([bp.families.ARMA(ar=[0.1] * 9).at(mu=m, "
        "sigma=1) for m in (0, 1)])"
    )
    (tmp_path / "m.py").write_text(source)
    assert main(["report", "m.py"]) == 0
    assert "No policy was simulated" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("absent.py", None, [], "absent.py is no file"),
        ("m.py", "x = (", [], "SyntaxError"),
        ("m.py", "\n1 / 0", [], "line 2: ZeroDivisionError"),
        ("m.py", "x = 1", [], "does not define `bandit`"),
        ("m.py", "bandit = 1", [], "defines `bandit` as a int"),
        (
            "m.py",
            "import bandit_pp as bp\nbp.families.Bernoulli().at(p=1.2)",
            [],
            "line 2: p is 1.2",
        ),
        ("m.py", AWKWARD, ["--horizon", "0"], "--horizon is 0"),
        ("m.py", AWKWARD, ["--output", "m.py"], "ends in .html"),
        ("m.py", AWKWARD, ["--costs", "a=1"], "--costs is for a log"),
        ("l.csv", "arm,reward\na,2.5", [], "Give --family"),
        ("l.csv", "arm,reward\na,1\na,2.5", ["--family", "poisson"], "line 3 of l.csv is 2.5"),
        ("l.csv", "arm,reward\na,1", ["--family", "gauss"], "--family is 'gauss'"),
        ("l.csv", "arm,reward\na,1", ["--known", "tau=1"], "--known has 'tau'"),
        ("l.csv", "arm,reward\na,1", ["--costs", "a=1"], "--per-round"),
        ("l.csv", "arm,reward\na,1", ["--costs", "a=x", "--per-round", "1"], "--costs has 'x'"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(name, text, options, message, tmp_path, capsys):
    if text:
        (tmp_path / name).write_text(text)
    assert main(["report", name, *options]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert "Traceback" not in error
    assert not list(tmp_path.glob("report.*"))


def test_only_an_earlier_reports_dataset_is_replaced(tmp_path):
    command = ["report", str(ROOT / "models/five_arms.py"), *QUICK]
    assert main(command) == main(command) == 0
    bp.Agent(None, bp.Setting([COIN])).save("report.nc")
    assert main(command) == 2
    bp.Agent.load("report.nc")
