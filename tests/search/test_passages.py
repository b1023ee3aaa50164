from itertools import pairwise

import numpy as np
import pytest

from jaxnets.search.passages import build_scored_text, find_title, split_passages

MARKDOWN = """---
tags: drinks
---
# Drinks

## Tea ##
Boil water.
```sh
# not a heading
```

Coffee
------
Grind beans.
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_passages_follow_headings(newline):
    text = MARKDOWN.replace("\n", newline)
    passages = split_passages(text, markup="markdown")
    assert [passage.heading for passage in passages] == ["Tea", "Coffee"]
    assert text[passages[0].start : passages[0].end].endswith(f"# not a heading{newline}```")
    assert text[passages[1].start : passages[1].end].splitlines() == ["Coffee", "------", "Grind beans."]
    assert find_title(text, markup="markdown") == "Drinks"


def test_comments_are_not_headings():
    code = "import os\n\n# Read it\nos.read()\n# Close it\nos.close()"
    assert split_passages(code, markup="code") == [(0, len(code), "")]
    assert [passage.heading for passage in split_passages(code)] == ["", "Read it"]
    assert find_title(code) == ""


def test_a_long_section_is_split_between_paragraphs():
    paragraphs = [f"Paragraph {number}. " + "Some words. " * 40 + "End." for number in range(20)]
    text = "# Title\n\n" + "\n\n".join(paragraphs)
    passages = split_passages(text)
    assert [part for start, end, _ in passages for part in text[start:end].split("\n\n")] == ["# Title", *paragraphs]
    assert {passage.heading for passage in passages} == {"Title"}


@pytest.mark.parametrize("seed", range(20))
def test_passages_partition_the_text(seed):
    generator = np.random.default_rng(seed)
    pieces = ["word ", "x" * 700, "東京。", "\n", "\n\n", "\n# Heading\n", "\n```\n", " " * 900, "End. "]
    text = "".join(generator.choice(pieces, 200, p=generator.dirichlet(np.full(len(pieces), 0.3))))
    passages = split_passages(text, markup="markdown")
    assert all(first.end <= second.start for first, second in pairwise(passages))
    assert "".join("".join(text[start:end].split()) for start, end, _ in passages) == "".join(text.split())
    assert len(text) <= 4000 or max(end - start for start, end, _ in passages) <= 1000


@pytest.mark.parametrize("text", ["", " " * 5000])
def test_a_blank_text_has_one_passage(text):
    assert split_passages(text) == [(0, 0, "")]


@pytest.mark.parametrize("text", ["東京" * 5000, "word " * 801, "x" * 4001 + " y"])
def test_version_1_windows_overlap_and_cover_a_text(text):
    passages = split_passages(text, version=1)
    assert (passages[0].start, passages[-1].end) == (0, len(text))
    assert len(passages) > 1
    assert all(len(text[second.start : first.end].encode()) > 300 for first, second in pairwise(passages))


def test_version_1_keeps_the_released_windows():
    assert split_passages("word " * 801, version=1) == [(0, 2004, ""), (1004, 3004, ""), (2009, 4005, "")]


def test_the_scored_text_has_its_context_once():
    context = {"title": "Drinks", "heading": "Tea", "file_name": "home/kitchen.md"}
    assert build_scored_text("Drinks\n# Tea\nBoil.", **context, is_first=True) == "kitchen\nDrinks\n# Tea\nBoil."
    assert build_scored_text("Pour.", **context, is_first=False) == "kitchen Drinks Tea\nPour."
    assert build_scored_text("Pour.", **context, is_first=False, version=1) == "Pour."
