import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from stoplab.common.errors import StoplabError
from stoplab.reports import style
from stoplab.reports.episode import MAX_CHANNELS, episode_figure
from stoplab.reports.page import Facts, Note, Plot, Section, Table, write_report

MARKUP = '<script src="//x.invalid">$\\broken{$ & "é"</script>'


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def a_figure(label="line"):
    figure, axes = style.figure()
    axes.plot([1, 10, 100], label=label)
    axes.set(title=label, yscale="log", xticks=[0], xticklabels=[label])
    style.legend(axes)
    return figure


def test_a_users_text_stays_text_and_nothing_is_loaded(tmp_path):
    blocks = [MARKUP, Note(MARKUP), Facts({MARKUP: MARKUP}), Table([MARKUP], [[MARKUP]], MARKUP)]
    write_report(tmp_path / "r.html", MARKUP, [Section(MARKUP, [*blocks, Plot(MARKUP, a_figure(MARKUP), MARKUP)])])
    page = Parsed(tmp_path / "r.html")
    assert "script" not in page.tags
    assert page.texts.count(MARKUP) == 11
    (image,) = page.links
    assert ElementTree.fromstring(base64.b64decode(image.removeprefix("data:image/svg+xml;base64,"))).tag.endswith(
        "svg"
    )


def test_cells_are_formatted(tmp_path):
    cells = [None, float("nan"), True, np.int64(12345), 0.123456, np.float64(98765.4)]
    write_report(tmp_path / "r.html", "", [Section("", [Table(["x"], [[cell] for cell in cells])])])
    shown = re.findall(r"<td[^>]*>(.*?)</td>", (tmp_path / "r.html").read_text(encoding="utf-8"))
    assert shown == ["–", "–", "yes", "12,345", "0.1235", "98,765"]


@pytest.mark.parametrize(("form", "opening"), [("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_figures_are_saved_beside_the_report_whatever_their_names(tmp_path, form, opening):
    plots = [Plot(name, a_figure()) for name in ("../up", "Up")]
    paths = write_report(tmp_path / "r.html", "", [Section("", plots)], figures=form)
    assert paths == [tmp_path / "r-figures" / f"{stem}.{form}" for stem in ("up", "up-2")]
    assert all(path.read_bytes().startswith(opening) for path in paths)


def test_an_unknown_format_leaves_the_old_report(tmp_path):
    (tmp_path / "r.html").write_text("old")
    with pytest.raises(StoplabError, match="svg, pdf"):
        write_report(tmp_path / "r.html", "", [], figures="doc")
    assert (tmp_path / "r.html").read_text() == "old"


def test_a_pdf_is_reproducible_and_has_no_type_3_font():
    pdf = style.render(a_figure(), "pdf")
    assert pdf == style.render(a_figure(), "pdf")
    assert b"/Type3" not in pdf


def test_the_episode_figure_shows_what_it_is_given():
    counts, belief = [[1], [-1], [7], [9]], [0, 0.1, 0.8, 0.99]
    figure = episode_figure(["severe"], counts, belief, thresholds=[0.9, 0.7], intrusion=[0, 0, 1, 1], stops=[2, 3])
    top, bottom = figure.axes
    np.testing.assert_array_equal(top.lines[0].get_ydata(), [1, np.nan, 7, 9])
    lines = {line.get_label(): line for line in bottom.lines}
    assert lines["stop"].get_xydata().tolist() == [[2, 0.8], [3, 0.99]]
    assert lines["threshold of stop 1: 0.7"].get_ydata() == [0.7, 0.7]
    assert {"intrusion", "no observation"} <= {text.get_text() for text in figure.legends[0].get_texts()}


def test_the_episode_figure_says_when_it_leaves_channels_out():
    figure = episode_figure([f"c{at}" for at in range(9)], np.zeros((3, 9), int), np.zeros(3))
    assert len(figure.axes) == MAX_CHANNELS + 1
    assert "of 9 channels" in figure.get_suptitle()
