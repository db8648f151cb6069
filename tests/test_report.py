"""The report is one page that needs nothing else, and in which the user's text stays text."""

import base64
from html.parser import HTMLParser
from pathlib import Path

import pytest
import slopewise as sw
from slopewise.report import write_report
from test_cli import POINTS, run, spectra


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.images = [attributes for tag, attributes in self.tags if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = spectra(450)
    table.loc[:2, "fat"] = None
    table.to_csv("a.csv", index=False)
    return table


def test_a_saved_model_gives_the_same_self_contained_report(table):
    run("fit a.csv --response fat --output fat.slopewise --keep-rows --report first.html --level 0.9")
    run("report fat.slopewise a.csv --level 0.9")
    assert Path("fat.html").read_bytes() == Path("first.html").read_bytes()
    page = Page("fat.html")
    assert len(page.images) == 4
    for image in page.images:
        assert base64.b64decode(image["src"].removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")
    assert not [tag for tag, attributes in page.tags if tag == "script" or "href" in attributes]
    for words in (
        "fat from nir",
        "Skipped 3 curves with no fat.",
        "90% confidence",
        "association, not cause",
    ):
        assert words in page.text


@pytest.mark.parametrize("keep", ["", "--keep-rows"])
def test_without_the_data_a_report_has_all_but_the_single_rows(table, keep):
    run(f"fit a.csv --response fat --output fat.slopewise --report first.html {keep}")
    run("report fat.slopewise")
    whole, saved = Page("first.html"), Page("fat.html")
    assert saved.images == [image for image in whole.images if "training curves" not in image["alt"]]
    assert len(saved.images) == 3
    assert "Skipped 3 curves with no fat." in saved.text


def test_names_and_labels_stay_text(table):
    response, curve, covariate = "<script>alert(1)</script>", 'a"; DROP $\\oops$ <i>', "<u onclick=x>"
    table["grade"] = "<b>" + table.grade
    table["site"] = "<s>" + table.site
    names = {"grade": response, "site": covariate} | {name: name.replace("nir", curve) for name in POINTS}
    table.rename(columns=names).to_csv("a&b.csv", index=False)
    run(f"fit a&b.csv --response '{response}' --covariate '{covariate}' --report r.html")
    page = Page("r.html")
    assert not {tag for tag, _ in page.tags} & {"script", "i", "u", "b", "s"}
    for words in (response, curve, covariate, "<b>high", "<s>south", "a&b.csv"):
        assert words in page.text
    assert curve in page.images[0]["alt"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--response site --group batch", "the log-odds of west against north"),
        ("--response fat --response water", "slope of water along nir"),
        ("--response fat --estimator polynomial", "no confidence bands"),
    ],
)
def test_every_kind_of_model_has_a_report(table, options, words):
    run(f"fit a.csv {options} --report r.html")
    assert words in Page("r.html").text


def test_too_few_curves_for_bands_still_give_a_report(table):
    table[3:6].to_csv("few.csv", index=False)
    run("fit few.csv --response fat --output m --keep-rows --report r.html")
    assert "There are no bands" in Page("r.html").text
    assert "There are no intervals" in run("predict m few.csv --mean").stderr


def test_a_model_from_python_has_a_report(table):
    model = sw.FunctionalRegressor().fit(table[POINTS], table.water)
    write_report(model, "r.html")
    assert len(Page("r.html").images) == 2
    write_report(model, "r.html", X=table[POINTS], y=table.water, training=True)
    assert "Errors in water for 450 training curves" in Page("r.html").text
