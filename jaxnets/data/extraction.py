"""The text of HTML, reStructuredText and PDF documents, and the recognition of source code.

Extracted text keeps the structure that passage splitting needs, in Markdown's notation: a heading is a line that starts
with `#`, paragraphs are separated by blank lines, and preformatted text is indented. No parser reads another file or
opens a connection.
"""

import io
import logging
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

lazy import docutils.frontend
lazy import docutils.nodes
lazy import docutils.parsers.rst
lazy import docutils.utils
lazy import lxml.html
lazy import pygments.lexers
lazy import pypdf

from jaxnets.data.sources import UnreadableError

_MAX_HEADING_LEVEL = 6
_CODE_INDENT = "    "

_HEADING_LEVELS = {f"h{level}": level for level in range(1, _MAX_HEADING_LEVEL + 1)}
_BLOCK_TAGS = frozenset(
    "address article aside blockquote body caption center dd details div dl dt fieldset figcaption figure footer form "  # noqa: SIM905
    "header hr li main ol p section summary table tr ul".split()
)
_SPACED_TAGS = frozenset({"br", "td", "th"})
_NON_TEXT_TAGS = frozenset(
    {"title", "script", "style", "noscript", "template", "iframe", "svg", "nav", "button", "select"}
)
# Browsers show content after these tags, but lxml drops it.
_PAGE_END_TAG = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
_NAVIGATION_ROLES = frozenset({"navigation", "banner", "contentinfo", "search", "menu", "menubar"})
# Classes and ids that DocBook, Asciidoctor, Sphinx, Doxygen and common themes use in place of roles.
_NAVIGATION_NAMES = frozenset(
    "nav navbar navigation navheader navfooter navpath breadcrumb breadcrumbs toc footer headerlink sphinxsidebar "  # noqa: SIM905
    "skip-link".split()
)

_RST_DIRECTIVE = re.compile(r"\.\.\s+([\w:.+-]+?)::(?=\s|$)")
_RST_OPTION = re.compile(r"^ +:(?:file|url|linenos|noindex|no-index|class|name):(?!`).*", re.MULTILINE)
_RST_ROLE = re.compile(r":[\w:.+-]+:`[~!]?([^`<]*?)\s*(?:<[^`]*>)?`")
_RST_NON_TEXT_DIRECTIVES = frozenset({"include", "literalinclude", "raw", "toctree", "index", "highlight"})
_RST_ERROR_LEVEL = 3
_RST_SILENT_LEVEL = 5

# The last line of a paragraph ends a sentence, and is shorter than this fraction of the page's longest line.
_MAX_LAST_LINE_FRACTION = 0.8
_SENTENCE_ENDS = (".", "?", "!", ":", "。")
_LINE_BREAK_HYPHEN = re.compile(r"(?<=[^\W\d])-\n(?=[a-z])")
_SECTION_NUMBER = re.compile(r"^[\d. ]+")

# Pygments' names. It also knows keys, certificates and configuration files, which must not be indexed unasked.
_PROGRAMMING_LANGUAGES = frozenset(
    "bash c clojure common-lisp cpp csharp cuda cython dart elixir erlang fortran fsharp go groovy haskell java "  # noqa: SIM905
    "javascript jsx julia kotlin lua nim objective-c ocaml perl php powershell protobuf python r ruby rust scala "
    "scheme sql swift tsx typescript vue zig".split()
)


class ExtractedText(NamedTuple):
    """A document's title, which may be empty, and its text."""

    title: str
    text: str


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _format_heading(text: str, level: int) -> str:
    text = _collapse_whitespace(text)
    return f"{'#' * min(level, _MAX_HEADING_LEVEL)} {text}" if text else ""


def _format_paragraph(text: str) -> str:
    """Put a paragraph on one line, escaped if it would be read as a heading or a code fence."""
    text = _collapse_whitespace(text)
    return "\\" + text if text.startswith(("#", "```", "~~~")) else text


def _format_preformatted(text: str) -> str:
    return textwrap.indent(text.strip("\n").rstrip(), _CODE_INDENT)


def _join_blocks(blocks: Iterator[str]) -> str:
    return "\n\n".join(filter(None, blocks))


def _is_boilerplate(element: lxml.html.HtmlElement) -> bool:
    """Return whether an element is a script, a style or navigation."""
    if element.tag in _NON_TEXT_TAGS:
        return True
    names = f"{element.get('class', '')} {element.get('id', '')}".lower().split()
    is_navigation = (
        element.get("role") in _NAVIGATION_ROLES
        or (element.tag == "footer" and element.getparent().tag == "body")
        or not _NAVIGATION_NAMES.isdisjoint(names)
    )
    if not is_navigation or element.tag in ("html", "body", "section", *_HEADING_LEVELS):
        # A page or a section can be about navigation, and have such an id.
        return False
    return element.find(".//h1") is None


def _generate_html_blocks(root: lxml.html.HtmlElement) -> Iterator[str]:
    """Yield the headings, paragraphs and preformatted blocks under `root`."""
    inline_parts: list[str] = []
    walker = lxml.html.etree.iterwalk(root, events=("start", "end"))
    for event, element in walker:
        is_leaf_block = element.tag == "pre" or element.tag in _HEADING_LEVELS
        if is_leaf_block or element.tag in _BLOCK_TAGS:
            yield _format_paragraph("".join(inline_parts))
            inline_parts.clear()
        elif element.tag in _SPACED_TAGS:
            inline_parts.append(" ")

        if event == "end":
            if element is not root:
                inline_parts.append(element.tail or "")
        elif not is_leaf_block:
            inline_parts.append(element.text or "")
        else:
            walker.skip_subtree()
            for line_break in element.iter("br"):
                line_break.text = "\n"
            if element.tag == "pre":
                yield _format_preformatted(element.text_content())
            else:
                yield _format_heading(element.text_content(), _HEADING_LEVELS[element.tag])
    yield _format_paragraph("".join(inline_parts))


def extract_html(markup: str) -> ExtractedText:
    r"""Extract the text of a page, without scripts, styles or navigation, through lxml.

    If the page marks its main content, with `<main>` or `role="main"`, only that is kept.

    >>> extract_html("<title>Tea</title><nav>Home</nav><h2>Brewing</h2><p>Use <b>hot</b> water.")
    ExtractedText(title='Tea', text='## Brewing\n\nUse hot water.')

    Raises:
        UnreadableError: If the parser can't recover from the page's errors.
    """
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = lxml.html.etree.fromstring(_PAGE_END_TAG.sub("", markup).encode(), parser)
    if fatal_errors := parser.error_log.filter_from_fatals():
        raise UnreadableError(f"damaged HTML at line {fatal_errors[0].line} ({fatal_errors[0].type_name})")
    if root is None:
        return ExtractedText("", "")
    title = _collapse_whitespace(root.findtext("head/title") or "")
    main_elements = root.xpath("//main | //*[@role='main']")
    content = main_elements[0] if len(main_elements) == 1 else root
    for element in list(filter(_is_boilerplate, content.iterdescendants())):
        # Renaming and stripping keeps the text that follows the element.
        element.tag = "script"
    lxml.html.etree.strip_elements(content, "script", with_tail=False)
    return ExtractedText(title, _join_blocks(_generate_html_blocks(content)))


@cache
def _get_rst_settings() -> docutils.frontend.Values:
    settings = docutils.frontend.get_default_settings(docutils.parsers.rst.Parser)
    settings.file_insertion_enabled = False
    settings.raw_enabled = False
    settings.syntax_highlight = "none"
    settings.report_level = _RST_SILENT_LEVEL
    settings.halt_level = _RST_SILENT_LEVEL
    return settings


def _strip_rst_roles(text: str) -> str:
    """Replace Sphinx's cross-references, such as :func:`~os.stat`, with their text."""
    return _RST_ROLE.sub(r"\1", text)


def _generate_unparsed_blocks(source: str) -> Iterator[str]:
    """Yield the paragraphs of a block that docutils rejects, such as a directive of Sphinx."""
    directive = _RST_DIRECTIVE.match(source)
    if directive and directive[1] in _RST_NON_TEXT_DIRECTIVES:
        return
    text = _RST_OPTION.sub("", _RST_DIRECTIVE.sub("", source))
    text = _strip_rst_roles(text).replace("``", "")
    yield from map(_format_paragraph, text.split("\n\n"))


def _generate_rst_blocks(node: docutils.nodes.Node, section_depth: int) -> Iterator[str]:
    """Yield the headings, paragraphs and literal blocks under `node`."""
    nodes = docutils.nodes
    if isinstance(node, nodes.system_message):
        if node["level"] >= _RST_ERROR_LEVEL:
            for source in node.findall(nodes.literal_block):
                yield from _generate_unparsed_blocks(source.astext())
    elif isinstance(node, nodes.Invisible):
        return
    elif isinstance(node, nodes.title) and isinstance(node.parent, nodes.section):
        yield _format_heading(_strip_rst_roles(node.astext()), section_depth)
    elif isinstance(node, nodes.FixedTextElement):
        yield _format_preformatted(node.astext())
    elif isinstance(node, nodes.TextElement):
        yield _format_paragraph(_strip_rst_roles(node.astext()))
    else:
        child_depth = section_depth + 1 if isinstance(node, nodes.section) else section_depth
        for child in node.children:
            yield from _generate_rst_blocks(child, child_depth)


def extract_rst(markup: str) -> ExtractedText:
    """Extract the text of a reStructuredText document, through docutils.

    The text inside Sphinx's directives and roles is kept. `include` and `raw` directives are not followed. The title is
    empty, since it is the text's first heading.

    Raises:
        UnreadableError: If docutils fails on the document.
    """
    document = docutils.utils.new_document("document", _get_rst_settings())
    try:
        docutils.parsers.rst.Parser().parse(markup, document)
        text = _join_blocks(_generate_rst_blocks(document, section_depth=0))
    except Exception as error:  # docutils raises built-in exceptions for malformed tables and deep nesting
        raise UnreadableError(f"damaged reStructuredText ({error})") from error
    if markup.strip() and not text:
        # docutils parses nothing if a line exceeds its length limit.
        return ExtractedText("", markup.strip())
    return ExtractedText("", text)


def _normalize_heading(text: str) -> str:
    return _SECTION_NUMBER.sub("", _collapse_whitespace(text)).casefold()


def _collect_bookmarks(reader: pypdf.PdfReader) -> dict[int | None, dict[str, int]]:
    """Return, for each page index, the nesting level of each normalized bookmark title."""
    levels_by_page: dict[int | None, dict[str, int]] = defaultdict(dict)

    def visit_outline(outline: list, level: int) -> None:
        for item in outline:
            if isinstance(item, list):
                visit_outline(item, level + 1)
            elif title := _normalize_heading(item.title or ""):
                levels_by_page[reader.get_destination_page_number(item)][title] = level

    visit_outline(reader.outline, level=1)
    return levels_by_page


def _join_lines(lines: list[str]) -> str:
    """Join lines into a paragraph, and undo their hyphenation."""
    return _format_paragraph(_LINE_BREAK_HYPHEN.sub("", "\n".join(lines)))


def _generate_page_blocks(text: str, heading_levels: dict[str, int]) -> Iterator[str]:
    """Group the lines of a PDF page into headings and paragraphs."""
    lines = text.replace("\0", "").splitlines()
    max_last_line_length = _MAX_LAST_LINE_FRACTION * max(map(len, lines), default=0)
    paragraph_lines: list[str] = []
    for line in map(str.strip, lines):
        heading_level = heading_levels.get(_normalize_heading(line))
        if heading_level is None:
            paragraph_lines.append(line)
        is_last_line = line.endswith(_SENTENCE_ENDS) and len(line) < max_last_line_length
        if heading_level or is_last_line or not line:
            yield _join_lines(paragraph_lines)
            paragraph_lines.clear()
        if heading_level:
            yield _format_heading(line, heading_level)
    yield _join_lines(paragraph_lines)


@cache
def _silence_pypdf() -> None:
    """Keep pypdf's warnings off standard error, unless the application has configured logging."""
    logging.getLogger("pypdf").addHandler(logging.NullHandler())


def extract_pdf(content: bytes) -> ExtractedText:
    """Extract the text layer of a PDF, through pypdf. Lines that bookmarks name become headings.

    Raises:
        UnreadableError: If the PDF is damaged, needs a password or has no text, or if pypdf is not installed.
    """
    try:
        from pypdf import PdfReader
    except ImportError:
        raise UnreadableError("to read PDF, install the extra: pip install 'jaxnets[pdf]'") from None
    _silence_pypdf()
    try:
        reader = PdfReader(io.BytesIO(content))
        page_texts = [page.extract_text() for page in reader.pages]
        levels_by_page = _collect_bookmarks(reader)
        title = str(reader.metadata.title or "") if reader.metadata else ""
    except Exception as error:  # pypdf raises built-in exceptions for malformed objects
        raise UnreadableError(f"a damaged or encrypted PDF ({error})") from error
    text = _join_blocks(
        block
        for page_index, page_text in enumerate(page_texts)
        for block in _generate_page_blocks(page_text, levels_by_page[page_index])
    )
    if not text:
        raise UnreadableError("a PDF with no text layer; run OCR on it first")
    # A font's character map can give unpaired surrogates.
    return ExtractedText(_collapse_whitespace(title), text.encode(errors="replace").decode())


@cache
def get_source_code_suffixes() -> frozenset[str]:
    """Return the lower-case file suffixes of common programming languages, according to Pygments."""
    suffixes = set()
    for _, aliases, file_patterns, _ in pygments.lexers.get_all_lexers(plugins=False):
        if not _PROGRAMMING_LANGUAGES.isdisjoint(aliases):
            suffixes.update(pattern[1:].lower() for pattern in file_patterns if pattern.startswith("*."))
    return frozenset(suffix for suffix in suffixes if suffix[1:].isalnum())
