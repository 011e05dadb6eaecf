import json
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lpmdp.validation import run_study, write_report
from lpmdp.validation.studies.report.certificate_sections import mean_interval, paired_differences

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
        folder, tmp_path, "UPDATE certificate SET refined = 'violated', violated = 1 WHERE rowid = 1"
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
    assert "<title>[[true],true,0]</title>" in shown
    assert "No bound is violated in 12 certificates" in shown
    assert "lpmdp replay" in shown
