import io
import sys
from pathlib import Path

import pypdf
import pytest
from matplotlib.figure import Figure

from jaxnets.data.extraction import extract_html, extract_pdf, extract_rst, get_source_code_suffixes
from jaxnets.data.sources import UnreadableError

PAGE = """<?xml version="1.0" encoding="ISO-8859-1"?><html><head><title>Café &amp; tea</title><style>p {}</style></head>
<body class="toc"><nav>Home</nav><div class="navheader">Prev</div><div role="search">Search</div>
<h1>Brew<i>ing</i><a class="headerlink">¶</a></h1><p>Use <b>hot</b><script>track()</script>
water.<!-- no --><br>Wait.<p># one<pre># code
  indented</pre><table><tr><td>a</td><td>b</td></tr></table>
<section id="navigation"><h2>Navigation</h2></section><footer>Legal</footer></body></html>Late"""

RST = """The :mod:`tea` module
=====================

See :func:`~tea.brew` and `the site <https://example.org>`_.

.. a comment

.. include:: secret.txt

.. raw:: html
   :file: secret.txt

.. csv-table::
   :file: secret.txt

.. function:: brew(leaves)

   Steeps ``leaves``.

Usage
-----

::

   # code
"""


def make_pdf(lines, bookmarks=()):
    figure = Figure()
    for index, line in enumerate(lines):
        figure.text(0.1, 0.9 - 0.05 * index, line)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="pdf", metadata={"Title": "Tea"})
    writer = pypdf.PdfWriter(clone_from=buffer)
    for title in bookmarks:
        writer.add_outline_item(title=title, page_number=0)
    output = io.BytesIO()
    writer.write(output)
    return output.getvalue()


def test_html_keeps_structure_and_drops_boilerplate():
    title, text = extract_html(PAGE)
    assert title == "Café & tea"
    blocks = [
        "# Brewing",
        "Use hot water. Wait.",
        "\\# one",
        "    # code\n      indented",
        "a b",
        "## Navigation",
        "Late",
    ]
    assert text.split("\n\n") == blocks


def test_html_main_content_replaces_the_body():
    assert extract_html("<title>T</title><div>Sign in</div><main>Tea</main>Legal").text == "Tea"
    assert extract_html("") == ("", "")


def test_html_entities_are_not_loaded():
    Path("secret.txt").write_text("password")
    assert "password" not in extract_html('<!DOCTYPE html [<!ENTITY x SYSTEM "secret.txt">]><p>&x;</p>').text


def test_rst_keeps_sphinx_text_and_includes_no_file(capsys):
    Path("secret.txt").write_text("password")
    blocks = [
        "# The tea module",
        "See tea.brew and the site.",
        "brew(leaves)",
        "Steeps leaves.",
        "## Usage",
        "    # code",
    ]
    assert extract_rst(RST).text.split("\n\n") == blocks
    assert capsys.readouterr().err == ""


def test_rst_with_a_very_long_line_is_kept():
    text = "word " * 3000 + "end"
    assert extract_rst(text).text == text


def test_pdf_has_headings_and_paragraphs():
    lines = ["1 Brewing", "Pour the hot water over the leaves and dis-", "card them.", "Drink it."]
    expected = "# 1 Brewing\n\nPour the hot water over the leaves and discard them.\n\nDrink it."
    assert extract_pdf(make_pdf(lines, bookmarks=["Brewing"])) == ("Tea", expected)


def test_unreadable_pdfs_name_the_cause(monkeypatch, capsys):
    content = make_pdf([])
    with pytest.raises(UnreadableError, match="no text layer"):
        extract_pdf(content)
    with pytest.raises(UnreadableError, match="damaged"):
        extract_pdf(content[: len(content) // 2])
    assert capsys.readouterr().err == ""
    monkeypatch.setitem(sys.modules, "pypdf", None)
    with pytest.raises(UnreadableError, match=r"jaxnets\[pdf\]"):
        extract_pdf(content)


def test_source_code_suffixes_exclude_keys_and_configuration():
    suffixes = get_source_code_suffixes()
    assert {".py", ".c", ".rs", ".ts", ".java", ".go", ".sh"} <= suffixes
    assert not suffixes & {".pem", ".asc", ".env", ".ini", ".json", ".yaml", ".toml", ".properties", ".txt"}
