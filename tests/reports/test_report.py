"""The report of real runs, as text and in a browser."""

import os
import re
import shutil
import subprocess
from base64 import b64decode
from dataclasses import replace
from html import escape, unescape

import numpy as np
import pytest

from phenorisk.reports import plots
from phenorisk.reports.disclosure import curve_points, shown, spaced, threshold_rows
from phenorisk.scoring.validation.findings import Estimate, Findings, Metric, tally
from phenorisk.scoring.validation.kaplan_meier import kaplan_meier
from tests.population import Person
from tests.validation.simulation import CKD, END, LAB, START, day, figures, site, write_site

MARKUP = "<script>alert(1)</script>"
FIRST_ID = 7_770_000


@pytest.fixture(scope="module")
def people():
    made = site(seed=8, people=1500, odds=4, mortality=2)
    # Three cases of unknown sex, who match only each other, and alone have the lab test.
    made += [
        Person(
            0, None, periods=[(START, END)], events=[(LAB, day(3000)), (LAB, day(5800)), (CKD, day(4000 + i))]
        )
        for i in range(3)
    ]
    for number, person in enumerate(made):
        person.id = FIRST_ID + number
    return made


@pytest.fixture
def page(cli, tmp_path, people):
    (tmp_path / "phenorisk.toml").write_text(
        f'bootstraps = 200\nreport_note = "{MARKUP}"\n[phenotypes.ckd]\nname = "Kidney {MARKUP}"'
    )
    done = cli(*write_site(people, tmp_path), "--phenotype", "copd")
    assert f"The report is {tmp_path / 'phenorisk-report.html'}" in done.out
    return (tmp_path / "phenorisk-report.html").read_text()


def rows_of(page):
    cells = (re.findall(r"<td>(.*?)</td>", row, re.S) for row in re.findall(r"<tr>(.*?)</tr>", page, re.S))
    return [[" ".join(unescape(re.sub("<.*?>", "", cell)).split()) for cell in row] for row in cells if row]


def test_the_verdict_comes_first_and_nothing_private_is_shown(page, tmp_path):
    rows, found = rows_of(page), figures()
    assert [row[1] for row in rows[:2]] == ["Validated", "Too few cases"]
    assert f"{found['concordance', 'all']['value']:.3f}" in page
    assert ["name of M10.9", "ICD10CM M10.9", "0.90"] in rows

    assert escape(MARKUP) in page
    assert "<script" not in page
    assert all(url.startswith(("#", "data:")) for url in re.findall(r'(?:src|href)="(.*?)"', page))
    drawn = [b64decode(plot).decode() for plot in re.findall(r'base64,(.*?)"', page)]
    assert len(drawn) == 2
    text = re.sub(r'base64,.*?"', "", page)
    assert not re.search(rf"{FIRST_ID // 10_000}\d{{4}}\b|mrn-|{re.escape(str(tmp_path))}", text)

    assert found["concordance", "sex=unknown"]["n"] == 2
    assert "Sex: unknown" not in page
    assert LAB.code not in text
    assert 0 < found["unmatched_cases", "all"]["n"] < 11
    assert "no match: under 11" in page
    counts = [
        int(cell.replace(",", ""))
        for row in rows
        if row[0].startswith(("Sex:", "Q", "With "))
        for cell in row
        if cell.replace(",", "").isdecimal()
    ]
    assert len(counts) > 10
    assert all(count > 11 and count % 5 == 0 for count in counts)


def test_in_a_browser_it_fits_a_phone_and_a_desk(page, tmp_path):
    if not (browser := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    frames = "".join(f'<iframe width="{width}" srcdoc="{escape(page)}"></iframe>' for width in (360, 1280))
    (tmp_path / "frames.html").write_text(
        frames + "<script>onload = () => { document.body.textContent = "
        "[...document.querySelectorAll('iframe')].map(f => f.contentDocument)"
        ".map(d => `fits ${[d.documentElement, d.querySelector('.scroll')]"
        ".every(e => e.scrollWidth <= e.clientWidth)}, "
        "drawn ${[...d.images].filter(i => i.naturalWidth).length}`) }</script>"
    )
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    options = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    options += [f"--disable-{name}" for name in quiet] + ["--no-sandbox"] * (os.geteuid() == 0)
    done = subprocess.run(
        [browser, *options, (tmp_path / "frames.html").as_uri()], capture_output=True, text=True, timeout=90
    )
    assert "fits true, drawn 2,fits true, drawn 2" in done.stdout


def test_without_validation_a_report_that_is_asked_for_says_so(cli, tmp_path, people):
    assert cli(*write_site(people[:100], tmp_path), "--no-validate", "--report", "plain.html").code == 0
    assert rows_of((tmp_path / "plain.html").read_text())[0][1] == "Not validated"


def test_matched_figures_are_shown_when_the_landmark_has_too_few_cases(cli, tmp_path, people, monkeypatch):
    monkeypatch.setenv("PHENORISK_HORIZON_YEARS", "1")
    assert cli(*write_site(people, tmp_path)).code == 0
    page = (tmp_path / "phenorisk-report.html").read_text()
    assert rows_of(page)[0][1] == "Too few cases"
    assert "Odds of diagnosis" in page
    assert "What an alert" not in page


def test_the_figures_outlive_a_plot_that_cannot_be_shown(cli, tmp_path, people, monkeypatch):
    for name in ("share_of_cases", "survival"):
        monkeypatch.setattr(plots, name, lambda *_: None)
    assert cli(*write_site(people, tmp_path)).code == 0
    page = (tmp_path / "phenorisk-report.html").read_text()
    assert all(f"{figures()[name, 'all']['value']:.3f}" in page for name in ("auc", "concordance_code_count"))
    assert "Log-rank" in page


def test_coordinates_do_not_tell_one_count_from_the_next():
    def drawn(people):
        time, days = np.arange(1, people + 1), np.arange(0, 100, 20)
        curve = kaplan_meier(1, time, time < 50, days, 100, np.random.default_rng(0))
        curve = replace(curve, low=curve.survival, high=curve.survival)
        shares = [Metric("share_of_cases", Estimate(*[90 / people] * 3), 99, f"p={band}") for band in bands]
        found = Findings(metrics=shares, curves=[curve])
        return plots.share_of_cases(found), plots.survival(found, "diagnosis")

    bands = ("0-50", "50-100")
    assert drawn(301) == drawn(302)


def test_counts_are_hidden_or_rounded():
    assert [shown(count) for count in (0, 10, 11, 15, 1001)] == ["under 11", "under 11", "15", "15", "1,005"]


def test_running_counts_give_no_small_difference_away():
    assert spaced([[5], [11], [21], [22], [50], [95]], [100]) == [1, 3, 4]
    alerts = {"50": (45, 500), "90": (30, 100), "95": (25, 50), "98": (12, 20), "99": (3, 10)}
    metrics = [tally("landmark_cases", 50), tally("incidence", 1000)]
    for name, (cases, people) in alerts.items():
        metrics += [
            tally("cases_alerted", cases, name),
            Metric("ppv", Estimate(cases / people), people, name),
        ]
    assert threshold_rows(Findings(metrics=metrics)) == ["95"]


def test_a_curve_steps_by_eleven_deaths_and_stops_while_eleven_are_at_risk():
    time, days = np.arange(1, 61), np.arange(61)
    curve = kaplan_meier(1, time, (time < 25) | (time > 45), days, 100, np.random.default_rng(0))
    assert days[curve_points(curve)].tolist() == [11, 22]
