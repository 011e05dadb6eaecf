import html
import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lpmdp.validation import read_results, run_study, write_report
from lpmdp.validation.certificates.claims.language import BOUNDS
from lpmdp.validation.studies.report import certificate_sections
from lpmdp.validation.studies.report.certificate_sections import paired_differences
from lpmdp.validation.studies.report.shared import mean_interval, spare_factor
from lpmdp.validation.studies.store import open_store

STUDY = {
    "instances": 3,
    "mdp": {"family": "garnet", "states": 5, "branching": 2},
    "features": {"kind": ["gaussian", "tabular"], "count": 3},
    "problem": {"p": [2, "auto"], "starts": 2},
}
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run_study(STUDY, path := tmp_path_factory.mktemp("report"), workers=1)
    return path


def changed_copy(folder, tmp_path, script):
    shutil.copy(folder / "results.sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "results.sqlite")) as connection:
        connection.executescript(script)
    return write_report(tmp_path)


def test_the_files_agree(folder):
    table, document = (
        pd.read_csv(folder / "results.csv"),
        json.loads((folder / "results.json").read_text(), parse_constant=int),
    )
    assert table["id"].tolist() == [row["id"] for row in document["certificate"]]
    assert table["refined"].value_counts().to_dict() == {"holds": 6, "exact": 6}
    assert "Theorem 10 & newton & 12 & 3 & 3 & 6 & 0 & 0 & 0 & 0 &" in (folder / "verdicts.tex").read_text()


def test_a_violation_opens_the_page(folder, tmp_path):
    summary = changed_copy(
        folder,
        tmp_path,
        "UPDATE certificate SET residual_bound = 'violated', residual_bound_share = 2, violated = 1, "
        "residual_constant = error / residual / 2 WHERE rowid = 1",
    )
    assert summary.violated == 1
    assert summary.answer.startswith("A bound is violated in 1 of 12")


def test_intervals_count_independent_mdps_not_rows(folder):
    rows = pd.read_csv(folder / "results.csv")
    changes = paired_differences(rows.assign(draw=rows["instance"]), "sup_error", "2", "auto")
    by_mdp = rows.pivot_table("sup_error", "instance", "p_asked")
    assert changes.to_numpy() == pytest.approx((by_mdp["auto"] - by_mdp["2"]).to_numpy())
    ends = [float(end) for end in re.findall(r"[-\d.e]+", mean_interval(changes))[1:]]
    assert ends == pytest.approx(np.array(stats.ttest_1samp(changes, 0).confidence_interval()), rel=5e-3)


def test_the_page_does_not_grow_with_the_rows(folder, tmp_path):
    doubling = "".join(
        "CREATE TEMP TABLE copy AS SELECT * FROM certificate;"
        f"UPDATE copy SET id = id || '{k:x}', instance = instance + {3 << k};"
        "INSERT INTO certificate SELECT * FROM copy; DROP TABLE copy;"
        for k in range(9)
    )
    summary = changed_copy(folder, tmp_path, doubling)
    assert "6,144 certificates" in summary.answer
    assert summary.page.stat().st_size < 1.2 * (folder / "report.html").stat().st_size < 500_000


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_the_page_in_a_browser(folder, tmp_path):
    probe = (
        "<script>onload = () => { document.title = JSON.stringify(["
        "[...document.images].map(i => i.naturalWidth > 0),"
        "document.documentElement.scrollWidth <= innerWidth,"
        "performance.getEntriesByType('resource').length]) }</script>"
    )
    (page := tmp_path / "page.html").write_text((folder / "report.html").read_text() + probe)
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    arguments = [BROWSER, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    shown = subprocess.run(arguments, capture_output=True, text=True, timeout=120).stdout
    assert "<title>[[true,true],true,0]</title>" in shown
    assert "No bound is violated in 12 certificates" in shown
    assert "<span>replay</span>" in shown


def text_of(folder):
    return html.unescape(
        re.sub(r"<img[^>]*>|</?span>|<style.*</style>", "", (folder / "report.html").read_text(), flags=re.S)
    )


def table_after(folder, title):
    part = text_of(folder).partition(title)[2].partition("</table>")[0]
    header, *lines = (re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", line) for line in part.split("<tr>")[1:])
    return pd.DataFrame(lines, columns=header)


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    problem = {"p": [2, 20], "solver": ["lbfgs", "newton"], "claims": "ratio <= 90", "also": "lspi"}
    study = {
        "instances": 4,
        "mdp": {"family": "garnet", "states": 5, "branching": 2, "discount": [0.5, 0.99]},
        "features": {"kind": "gaussian", "count": 3, "constant": True},
        "problem": problem,
    }
    run_study(study, path := tmp_path_factory.mktemp("rich") / "a folder", workers=2)
    return path


def test_the_page_explains_itself(rich):
    text = text_of(rich)
    for words in "arXiv:2604.06837", "<td>regime</td>", "<td>p = auto</td>", "<td>share</td>", "garnet:5,4,2":
        assert words in text
    assert all(bound.text in text for bound in BOUNDS.values()) and "<td>ratio <= 90</td>" in text


def test_it_says_what_could_have_been_detected(rich):
    table, rows = table_after(rich, "could have detected").set_index("inequality"), read_results(rich)
    for title, column in ("Refined bound", "refined_share"), ("Claim 1", "claim1_share"):
        assert table.loc[title].iloc[1] == f"{spare_factor(rows[column].max())} times smaller"
    assert list(map(spare_factor, (0.4, 0.2316, 0.9968, 1 + 1e-9))) == ["2.5", "4.31", "1.0032", "1"]


def test_constants_are_compared_on_the_same_rows(rich):
    table = table_after(rich, "against the constants").set_index("p")
    overall, refined, paper = (float(table.loc["20", name]) for name in table.columns[[3, 5, 6]])
    assert refined < paper < overall  # the last is for other rows, and alone it would mislead


def test_settings_are_ranked_with_intervals(rich):
    rows, table = read_results(rich, "lspi"), table_after(rich, "garnet:5,4,2, discount 0.99</h4>")
    losses = [float(cell.split()[0]) for cell in table["loss from the start"]]
    assert len(losses) == 5 and losses == sorted(losses)
    expected = mean_interval(rows.query("discount == 0.99")["start_loss"], 0.0)
    assert table.set_index("method").loc["LSPI", "loss from the start"] == expected


def test_no_panel_for_an_axis_with_one_value(rich):
    with open_store(rich) as store:
        rows = certificate_sections.completed(store.frame("certificate"), study := store.last_run().study)
    figures = [section.figure for section in certificate_sections.sections(rows, study) if section.figure]
    titles = [[panel.get_title() for panel in figure.axes] for figure in figures]
    assert titles == [["by p", "by discount"], ["lbfgs", "newton"]]
    assert len(figures[1].axes[0].collections[0].get_offsets()) == 16


def test_a_case_is_listed_once(rich):
    cases = table_after(rich, "Tightest: Refined bound")["case"].str.partition("; by ")
    assert cases[0].is_unique and all(len(names.split(", ")) == 2 for names in cases[2])


def test_the_commands_work_in_a_moved_folder_and_need_no_posix_quoting(rich, lpmdp, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(rich, tmp_path / "moved"))
    commands = re.findall(r"<code>(lpmdp .*?)</code>", text_of(rich))
    assert not any(
        re.search(r"""['\\$%`]|[<>*|&]""", re.sub(r'"[^"$%`]*"', "", command)) for command in commands
    )
    for start in "lpmdp replay", "lpmdp verify", 'lpmdp search "ratio':
        words = shlex.split(next(command for command in commands if command.startswith(start)))[1:]
        result = lpmdp(*words, *["--budget", 20, "--no-shrink", "--workers", 1] * (words[0] == "search"))
        assert result.status == ("Counterexample" in result.out), result
    assert str(rich.parent) not in text_of(rich)
