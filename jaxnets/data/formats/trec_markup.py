"""TREC documents and topics: SGML or XML that is seldom well-formed, and so is scanned rather than parsed.

A document is a `<DOC>` with a `<DOCNO>` or an `id` attribute. Topics have one of these layouts:

| element | id | query | used by |
| --- | --- | --- | --- |
| `<top>` | `<num>` | `<title>`, `<query>`, else `<desc>` | TREC ad hoc, Robust, Microblog and QA; CLEF; FIRE |
| `<topic>` | a `number` attribute, `<number>`, `<identifier>` | `<query>`, `<title>` | TREC Web, TREC-COVID, Touché |
| `<query>` | `<qid>` | `<content>` | NTCIR We Want Web |
| `<DOC>` | `<DOCNO>` | the rest | CACM |

Tag names are case-insensitive. An XML declaration, comments and root elements may come first.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jaxnets.errors import InputError, warn_input

HEAD_LINE_COUNT = 200
"""The number of leading lines that `is_trec_collection` and `find_topic_tag` need."""

_TAG = r"</?[a-zA-Z][^<>]*>"
_ATTRIBUTES = r"(?:\s[^<>]*)?"
_COMMENT = r"<!--.*?-->"
_MARKUP = re.compile(rf"<!\[CDATA\[(.*?)\]\]>|{_COMMENT}|{_TAG}", re.DOTALL)
# Declarations, comments and opening tags, with no text between them.
_PROLOG = rf"\s*(?:(?>{_COMMENT}|<!DOCTYPE[^<>\[]*\[.*?\]\s*>|<[^<>]*>)\s*)*?"
_FLAGS = re.IGNORECASE | re.DOTALL
_DOCUMENT_METADATA = re.compile(rf"<(DOCNO|DOCHDR|DOCID|DOCOLDNO){_ATTRIBUTES}>.*?</\1>", _FLAGS)
_ID_ATTRIBUTE = re.compile(r"""\s(?:number|num|id)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""", _FLAGS)

_TOPIC_TAGS = ("top", "topic", "query", "DOC")
_ID_TAGS = ("DOCNO", "num", "number", "qid", "identifier")
_TITLE_TAGS = ("title", "query", "content")
_DESCRIPTION_TAGS = ("desc", "description", "question")
_FIELD_LABEL = re.compile(r"(?:Number|Topic|Description|Narrative)\s*:\s*", re.IGNORECASE)
# NIST's topics are numbered as "051", "MB051" or "AR51", and its qrels as "51".
_NIST_TOPIC_NUMBER = re.compile(r"<num>\s*Number\s*:\s*(?:MB|AR|CH)?0*(\d+)\s*(?:<|$)", _FLAGS)


class Record(NamedTuple):
    """A document or a topic."""

    id: str
    text: str
    line_number: int


class _Element(NamedTuple):
    attributes: str
    content: str
    line_number: int


def _starts_with_element(head: str, tag: str) -> bool:
    """Return whether the first text of a file is inside a `tag` element that has an id."""
    start = re.match(rf"{_PROLOG}<{tag}({_ATTRIBUTES})>", head, _FLAGS)
    if start is None or re.search(r"<html[\s>]", start[0], _FLAGS):
        return False
    id_tag = rf"<(?:{'|'.join(_ID_TAGS)}){_ATTRIBUTES}>"
    return bool(_ID_ATTRIBUTE.search(start[1]) or re.search(id_tag, head, _FLAGS))


def is_trec_collection(head: str) -> bool:
    """Return whether a file that starts with `head` holds TREC documents."""
    return _starts_with_element(head, "DOC")


def is_markup(head: str) -> bool:
    """Return whether a file that starts with `head` is XML or SGML: it opens with a tag on a line of its own."""
    return re.match(rf"\s*(?:<\?xml\s|{_TAG}\s*\n\s*<)", head) is not None


def find_topic_tag(head: str) -> str | None:
    """Return the element name of the topics in a file that starts with `head`, or None if it holds none."""
    return next((tag for tag in _TOPIC_TAGS if _starts_with_element(head, tag)), None)


def _scan_elements(lines: Iterable[str], name: str, tag: str) -> Iterator[_Element]:
    """Yield each `tag` element. They may not nest."""
    boundary = re.compile(rf"<(/?){tag}({_ATTRIBUTES})>", re.IGNORECASE)
    start_line_number = None
    attributes = ""
    parts: list[str] = []
    for line_number, line in enumerate(lines, 1):
        offset = 0
        for match in boundary.finditer(line):
            is_end_tag = match[1] == "/"
            if is_end_tag and start_line_number is None:
                raise InputError(f"{name}, line {line_number}: </{tag}> has no start tag")
            if start_line_number is None:
                start_line_number = line_number
                attributes = match[2]
                parts.clear()
            elif is_end_tag:
                parts.append(line[offset : match.start()])
                yield _Element(attributes, "".join(parts), start_line_number)
                start_line_number = None
            else:
                raise InputError(f"{name}, line {start_line_number}: <{tag}> is not closed")
            offset = match.end()
        parts.append(line[offset:])
    if start_line_number is not None:
        raise InputError(f"{name}, line {start_line_number}: <{tag}> is not closed; the file may be truncated")


def _strip_markup(content: str) -> str:
    """Replace tags and comments with spaces, unwrap CDATA sections, and decode character references."""
    return html.unescape(_MARKUP.sub(r" \1" if "<![" in content else " ", content)).strip()


def _find_field(content: str, tags: Sequence[str]) -> str | None:
    """Return the text of the first of `tags` that has any. It ends at its end tag or, if it has none, the next tag."""
    texts = []
    for tag in map(re.escape, tags):
        # CLEF prefixes tags with a language code, as in <EN-title>.
        start_tag = rf"<((?:[a-z]{{2}}-)?{tag}){_ATTRIBUTES}>"
        match = re.search(rf"{start_tag}(.*?)</\1>", content, _FLAGS)
        match = match or re.search(rf"{start_tag}(.*?)(?={_TAG}|\Z)", content, _FLAGS)
        if match:
            text = _strip_markup(match[2])
            label = _FIELD_LABEL.match(text)
            texts.append(text[label.end() :] if label else text)
    return next(filter(None, texts), "") if texts else None


def _get_id(element: _Element, id_tags: Sequence[str], name: str) -> str:
    """Return the text of an element's id tag, or else its id attribute."""
    id = _find_field(element.content, id_tags)
    if not id and (attribute := _ID_ATTRIBUTE.search(element.attributes)):
        id = html.unescape("".join(attribute.groups(default=""))).strip()
    if not id:
        raise InputError(f"{name}, line {element.line_number}: there is no id in <{id_tags[0]}>")
    return id


def parse_documents(lines: Iterable[str], name: str) -> Iterator[Record]:
    """Yield each `<DOC>`, without its tags, its id and its HTTP header.

    Args:
        lines: The file's lines, with their line ends.
        name: The file's name, for messages.
    """
    for element in _scan_elements(lines, name, "DOC"):
        text = _strip_markup(_DOCUMENT_METADATA.sub("", element.content))
        yield Record(_get_id(element, ["DOCNO"], name), text, element.line_number)


def parse_topics(lines: Iterable[str], name: str, tag: str, fields: Sequence[str] = ()) -> Iterator[Record]:
    """Yield each topic's id and query.

    Args:
        lines: The file's lines, with their line ends.
        name: The file's name, for messages.
        tag: The element name of a topic, from `find_topic_tag`.
        fields: The tags whose texts form the query. By default it is the title or, if there is none, the description.
    """
    if tag == "DOC":
        yield from parse_documents(lines, name)
        return
    untitled_count = 0
    for element in _scan_elements(lines, name, tag):
        nist_number = _NIST_TOPIC_NUMBER.search(element.content)
        id = nist_number[1] if nist_number else _get_id(element, _ID_TAGS[1:], name)
        if fields:
            texts = {field: _find_field(element.content, [field]) for field in fields}
        elif title := _find_field(element.content, _TITLE_TAGS):
            texts = {"title": title}
        else:
            texts = {"title": _find_field(element.content, _DESCRIPTION_TAGS) or title}
            untitled_count += 1
        for field, text in texts.items():
            if text is None:
                raise InputError(
                    f"{name}, line {element.line_number}: there is no <{field}>; set `query_field` to another tag"
                )
        yield Record(id, "\n".join(filter(None, texts.values())), element.line_number)
    if untitled_count:
        warn_input(f"{name}: {untitled_count:,} topics have no title, so their descriptions are the queries")
