"""Splitting of a document into passages, and the text by which a passage is scored."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

# In characters. A document without headings, such as an abstract, stays whole up to the first limit.
_MAX_UNSPLIT_LENGTH = 4000
_MAX_PASSAGE_LENGTH = 1000
_MAX_HEADING_LENGTH = 200

_HEADING_OR_FENCE = re.compile(
    r"^ {0,3}(?P<fence>```|~~~)"
    rf"|^#{{1,6}}[ \t]+(?P<prefixed>\S.{{0,{_MAX_HEADING_LENGTH}}})$"
    rf"|^(?P<underlined>\w.{{0,{_MAX_HEADING_LENGTH}}})\n(?:={{3,}}|-{{3,}})[ \t\r]*$",
    re.MULTILINE,
)
_FRONT_MATTER = re.compile(r"---\r?\n.*?\n---[ \t\r]*\n", re.DOTALL)
_HEADING_CLOSER = re.compile(r"\s#+$")
# Boundaries at which to split a long section, in order of preference: paragraph, sentence, line, word.
_BOUNDARIES = tuple(map(re.compile, (r"\n[ \t\r]*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")))

# Version 1, in bytes of UTF-8.
_VERSION_1_MAX_UNSPLIT_LENGTH = 4000
_VERSION_1_WINDOW_LENGTH = 2000
_VERSION_1_STRIDE = 1500
_VERSION_1_MAX_SPACE_DISTANCE = 100
_SPACE = re.compile(rb"\s")
_CONTINUATION_BYTES = re.compile(rb"[\x80-\xbf]*")


class Passage(NamedTuple):
    """A span of a document.

    Attributes:
        start: The character offset of the passage in the document's text.
        end: The character offset after it.
        heading: The heading of its section, or an empty string.
    """

    start: int
    end: int
    heading: str = ""


def _find_body_start(text: str) -> int:
    """Return the offset after any YAML front matter."""
    front_matter = _FRONT_MATTER.match(text)
    return front_matter.end() if front_matter else 0


def _may_have_headings(text: str, markup: str) -> bool:
    return markup != "code" and ("# " in text or "\n===" in text or "\n---" in text)


def _find_headings(text: str, markup: str) -> Iterator[Passage]:
    """Yield the span of each Markdown heading outside code blocks and front matter."""
    if not _may_have_headings(text, markup):
        return
    open_fence = None
    for match in _HEADING_OR_FENCE.finditer(text, _find_body_start(text)):
        if match["fence"]:
            if open_fence is None:
                open_fence = match["fence"]
            elif open_fence == match["fence"]:
                open_fence = None
        elif open_fence is None:
            # In plain text, a line that starts with "#" directly below another is more likely a comment.
            follows_blank_line = match.start() == 0 or text.endswith(("\n\n", "\n\r\n"), 0, match.start())
            if markup == "markdown" or follows_blank_line:
                heading = (match["prefixed"] or match["underlined"]).strip()
                yield Passage(match.start(), match.end(), _HEADING_CLOSER.sub("", heading).strip())


def find_title(text: str, *, markup: str = "text") -> str:
    """Return the heading that opens `text`, or an empty string."""
    heading = next(_find_headings(text, markup), None)
    if heading is None or text[_find_body_start(text) : heading.start].strip():
        return ""
    return heading.heading


def _split_sections(text: str, markup: str) -> list[Passage]:
    """Split at headings. A heading with no text below it joins the next section."""
    sections = []
    start = 0
    previous = Passage(0, _find_body_start(text))
    for heading in _find_headings(text, markup):
        if text[previous.end : heading.start].strip():
            sections.append(Passage(start, heading.start, previous.heading))
            start = heading.start
        previous = heading
    return [*sections, Passage(start, len(text), previous.heading)]


def _find_boundary(text: str, start: int, end: int) -> int:
    """Return the end of the first passage of `text[start:end]`, aiming at passages of equal length."""
    target_length = (end - start) // math.ceil((end - start) / _MAX_PASSAGE_LENGTH)
    for pattern in _BOUNDARIES:
        matches = pattern.finditer(text, start + target_length // 2, start + _MAX_PASSAGE_LENGTH)
        if offsets := [match.end() for match in matches]:
            return min(offsets, key=lambda offset: abs(offset - start - target_length))
    return start + target_length


def _split_section(text: str, section: Passage) -> Iterator[Passage]:
    """Yield the non-blank passages of a section, without surrounding blank lines."""
    offsets = [section.start]
    while section.end - offsets[-1] > _MAX_PASSAGE_LENGTH:
        offsets.append(_find_boundary(text, offsets[-1], section.end))
    for start, end in pairwise([*offsets, section.end]):
        content = text[start:end].rstrip()
        if content:
            yield Passage(start + len(content) - len(content.lstrip("\r\n")), start + len(content), section.heading)


def _split_windows(text: str) -> list[Passage]:
    """Split into the overlapping windows of version 1."""
    data = text.encode()
    if len(data) <= _VERSION_1_MAX_UNSPLIT_LENGTH:
        return [Passage(0, len(text))]

    def align_offset(offset: int) -> int:
        """Advance to the next space or, in a script without spaces, the next character."""
        if space := _SPACE.search(data, offset, offset + _VERSION_1_MAX_SPACE_DISTANCE):
            return space.start()
        return next(_CONTINUATION_BYTES.finditer(data, offset)).end()

    last_start = len(data) - _VERSION_1_WINDOW_LENGTH
    step_count = math.ceil(last_start / _VERSION_1_STRIDE)
    starts = [last_start * step // step_count for step in range(step_count + 1)]
    spans = [(align_offset(start) if start else 0, align_offset(start + _VERSION_1_WINDOW_LENGTH)) for start in starts]
    character_offsets = {0: 0}
    for start, end in pairwise(sorted({offset for span in spans for offset in span})):
        character_offsets[end] = character_offsets[start] + len(data[start:end].decode())
    return [Passage(character_offsets[start], character_offsets[end]) for start, end in spans]


def split_passages(text: str, *, version: int = 2, markup: str = "text") -> list[Passage]:
    """Split a document at its headings, and long sections at paragraphs, sentences or words.

    Args:
        text: The document.
        version: The analyzer's version. Version 1 makes overlapping windows instead.
        markup: `"markdown"`, `"text"` (a heading must follow a blank line) or `"code"` (no headings).

    Returns:
        At least one passage, in document order.

    >>> split_passages("# Tea\\nBoil water.\\n\\n# Coffee\\nGrind beans.")
    [Passage(start=0, end=17, heading='Tea'), Passage(start=19, end=40, heading='Coffee')]
    """
    if version == 1:
        return _split_windows(text)
    sections = _split_sections(text, markup) if _may_have_headings(text, markup) else [Passage(0, len(text))]
    if len(sections) == 1 and len(text) <= _MAX_UNSPLIT_LENGTH:
        return sections
    return [passage for section in sections for passage in _split_section(text, section)] or [Passage(0, 0)]


def build_scored_text(
    passage: str, *, title: str = "", heading: str = "", file_name: str = "", is_first: bool = True, version: int = 2
) -> str:
    """Prefix a passage with a line of the context that it lacks: file name, title and heading.

    Args:
        passage: The passage's text.
        title: The document's title.
        heading: The heading of the passage's section.
        file_name: The document's path, if it is a whole file. Its directory and suffix are left out.
        is_first: Whether the passage opens the document.
        version: The analyzer's version. Version 1 scores the passage alone.

    >>> build_scored_text("Boil water.", title="Drinks", heading="Tea", file_name="notes/kitchen.md", is_first=False)
    'kitchen Drinks Tea\\nBoil water.'
    """
    if version == 1 or not (title or heading or file_name):
        return passage
    context = [PurePosixPath(file_name).stem] if file_name else []
    opening = passage[: 2 * _MAX_HEADING_LENGTH]
    if title and not (is_first and title[:_MAX_HEADING_LENGTH] in opening):
        context.append(title[:_MAX_HEADING_LENGTH])
    if heading not in opening and heading != title:
        context.append(heading)
    return f"{' '.join(context)}\n{passage}" if context else passage
