import gzip
import io
import os
import sys
import zipfile
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from jaxnets.data.collection import CollectionReader, read_documents, read_queries
from jaxnets.data.file_selection import FileIds
from jaxnets.errors import InputError, InputWarning

ignore_input_warnings = pytest.mark.filterwarnings("ignore::jaxnets.errors.InputWarning")

TREC_DOCUMENTS = "<DOC>\n<DOCNO> 1 </DOCNO>\n<TEXT>Red\nfox</TEXT></DOC><doc><docno>2</docno>a &lt; b\n</doc>"
COLLECTIONS = {
    "a.jsonl": '{"_id": 1, "title": "Red", "text": "fox"}\n\n{"_id": "2", "text": "a < b"}',
    "a.json": '[{"id": 1, "title": "Red", "contents": "fox"}, {"id": 2, "contents": "a < b"}]',
    "a.csv": "Export\nDoc ID;Body;Title\n1;fox;Red\r\n;;\n2;a < b;\n",
    "a.trec": TREC_DOCUMENTS,
    "prolog.xml": f'<?xml version="1.0"?>\n<!-- <two> documents -->\n<docs>\n{TREC_DOCUMENTS}</docs>',
    "gigaword": '<DOC id="1" type="story">Red\nfox</DOC>\n<DOC id=2><![CDATA[a < b]]></DOC>',
    "attributes.trec": TREC_DOCUMENTS.replace("<DOC>", '<DOC type="story"><DOCHDR>HTTP/1.1 200</DOCHDR>'),
}


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def read_ids(source, **options):
    return [document.id for document in CollectionReader(**options).read(source)]


def pipe_text(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))


@ignore_input_warnings
@pytest.mark.parametrize("name", COLLECTIONS)
def test_every_format_gives_the_same_documents(name):
    write_files({name: COLLECTIONS[name]})
    assert read_documents(name) == {"1": "Red\nfox", "2": "a < b"}


@pytest.mark.parametrize("read", [read_documents, read_queries])
def test_data_in_memory(read):
    expected = {"7": "kite", "x": "boat"}
    columns = {"id": ["7", "x"], "text": ["kite", "boat"]}
    pd.DataFrame(columns).to_parquet("a.parquet")
    rows = [{"id": 7, "text": "kite"}, {"id": "x", "text": "boat"}]
    tables = [pd.DataFrame(columns), pl.DataFrame(columns), pd.Series(expected), "a.parquet"]
    for source in [expected, expected.items(), rows, *tables]:
        assert read(source) == expected
    assert read(["kite", "boat"]) == {"1": "kite", "2": "boat"}


def test_beir_directory_and_loader_output():
    write_files(
        {
            "set/corpus.jsonl": '{"_id": "d", "title": "Red", "text": "fox"}',
            "set/queries.jsonl": '{"_id": "q", "text": "fox"}',
            "set/qrels/test.tsv": "query-id\tcorpus-id\tscore\nq\td\t1\n",
        }
    )
    assert read_documents("set") == read_documents({"d": {"title": "Red", "text": "fox"}}) == {"d": "Red\nfox"}
    assert read_queries("set") == {"q": "fox"}


@ignore_input_warnings
@pytest.mark.parametrize(
    "text",
    [
        "red fox\nhen\n",
        "1\tred fox\n2\then\n",
        "qid\tquery\n1\tred fox\n2\then\n",
        "qid,query\n2,hen\n1,red fox\n",
        "2:hen\n1:4:red fox\n",
        '{"id": 1, "title": "red fox"}\n{"id": 2, "title": "hen"}',
        "<top>\n<num> Number: 1\n<title> red fox\n<desc> no\n</top>\n<top><num>2</num><title>\nhen</title></top>",
        "<top>\n<num> Number: 001\n<title> Topic: red fox\n</top>\n"
        "<top><num> Number: MB002 </num><query>hen</query></top>",
        "<top><num> Number: 1\n<desc> Description:\nred fox\n</top><top><num>2<EN-title> hen </EN-title></top>",
        "<topics>\n<top lang='en'>\n<num>1</num><title>red fox</title></top><top><num>2<title>hen</top></topics>",
        '<?xml version="1.0"?>\n<webtrack2009>\n<topic number="1" type="faceted">\n<query>red fox</query>\n'
        '<subtopic number="9">no</subtopic></topic>\n<topic number="2"><query>hen</query></topic></webtrack2009>',
        "<topics><topic><number>1</number><title>red fox</title></topic><topic number='2'><title>hen</title></topic>",
        "<queries>\n<query><qid>1</qid><content>red fox</content></query>"
        "<query><qid>2</qid><content>hen</content></query>",
        "<DOC>\n<DOCNO> 1 </DOCNO>\nred fox\n</DOC>\n<DOC>\n<DOCNO> 2 </DOCNO>\nhen\n</DOC>\n",
    ],
)
def test_every_format_gives_the_same_queries(text):
    write_files({"q.txt": text})
    assert read_queries("q.txt") == {"1": "red fox", "2": "hen"}


def test_query_field_selects_topic_tags():
    write_files({"q": "<top><num> Number: 1<title> a < b\n<desc> Description: fox\n<narr> no</top>"})
    assert read_queries("q", query_field=["title", "desc"]) == {"1": "a < b\nfox"}
    with pytest.raises(InputError, match="line 1: there is no <body>"):
        read_queries("q", query_field="body")


def test_unknown_markup_is_not_read_as_query_lines():
    write_files({"q.xml": "<questions>\n<item>kite</item>\n</questions>\n", "q.txt": "<div> centering\n<b> tag\n"})
    with pytest.raises(InputError, match="no topics in a known layout"):
        read_queries("q.xml")
    assert read_queries("q.txt") == {"1": "<div> centering", "2": "<b> tag"}


@ignore_input_warnings
def test_quotes_in_tsv_do_not_join_rows():
    write_files({"docs.tsv": 'id\ttext\nd1\t"kite\nd2\tboat\nd3\tbarn"\n', "q.tsv": '1\t"kite\n2\tboat\n3\tbarn"\n'})
    assert read_documents("docs.tsv") == {"d1": '"kite', "d2": "boat", "d3": 'barn"'}
    assert read_queries("q.tsv") == {"1": '"kite', "2": "boat", "3": 'barn"'}


@ignore_input_warnings
def test_headerless_tsv_queries():
    write_files(
        {
            "words.tsv": "q1\tkite\nq_two\tboat\n",
            "spaces.tsv": " q1 \t cold brew\t\nq2\ttea\t\n",
            "tab.tsv": "1\tkite\n2\tboat\ton a lake\n",
        }
    )
    assert read_queries("words.tsv") == {"q1": "kite", "q_two": "boat"}
    assert read_queries("spaces.tsv") == {"q1": "cold brew", "q2": "tea"}
    with pytest.raises(InputError, match="line 2"):
        read_queries("tab.tsv")


def test_query_id_column():
    write_files({"a.csv": "topic_id,query\n2,cold brew\n1,tea\n", "b.csv": "ticket,subject\n2,cold brew\n1,tea\n"})
    expected = {"2": "cold brew", "1": "tea"}
    assert read_queries("a.csv") == read_queries("b.csv", query_id="ticket", query_field="subject") == expected
    with pytest.raises(InputError, match="`query_field`"):
        read_queries("b.csv")


def test_only_stored_columns_are_kept():
    row = '{"id": 1, "title": "Red", "text": "fox", "year": 2020, "tags": ["a"], "email": "x@example.org"}'
    write_files({"a.jsonl": row + '\n{"id": 2, "text": "hen"}'})
    with pytest.warns(InputWarning, match="left out the columns 'email'.*`store`"):
        first, second = CollectionReader(store=["year", "tags", "title"]).read("a.jsonl")
    assert (first.title, first.text, first.source) == ("Red", "fox", str(Path("a.jsonl").resolve()))
    assert first.fields == {"year": 2020, "tags": ["a"], "title": "Red"}
    assert second.fields == {"year": None, "tags": None, "title": None}


def test_fields_are_joined_and_rows_without_ids_are_numbered():
    write_files({"a.csv": "name,notes\nfox,red\nhen,\n"})
    assert read_documents("a.csv", field=["notes", "name"]) == {"a.csv:1": "red\nfox", "a.csv:2": "hen"}
    assert read_ids(["kite", "boat"], first_id=5) == ["5", "6"]


@ignore_input_warnings
@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.tsv", "1\tx\n\n1\ty\n", "line 3: the id '1' is taken by another text, at a.tsv, line 1"),
        ("a.csv", "id,text\n,x\n", "line 2: the id is empty"),
        ("a.jsonl", '{"id": 1, "text": "x"}\n{"text": "y"}', "line 2: the id is empty"),
        ("a.csv", "id,words\n1,x\n", "`field`"),
        ("a.trec", "<DOC><DOCNO>1</DOCNO>\n", "line 1: <DOC> is not closed"),
        ("a.trec", "<DOC><DOCNO>1</DOCNO></DOC>\n<DOC>x</DOC>", "line 2: there is no id in <DOCNO>"),
        ("a.csv", "", "found no documents"),
        ("a.trec", "\n", "found no documents"),
        ("a.pdf", "%PDF-1.4\n", "a.pdf: a damaged or encrypted PDF"),
    ],
)
def test_invalid_documents_are_rejected(name, text, cause):
    write_files({name: text})
    with pytest.raises(InputError, match=cause):
        read_documents(name)


def test_repeated_rows_are_counted():
    with pytest.warns(InputWarning, match="skipped 1 repeats of an id and its text, the first at row 2"):
        assert read_documents([("a", "x"), ("a", "x")]) == {"a": "x"}


def test_file_id_does_not_depend_on_spelling():
    write_files(dict.fromkeys(["notes/a b.md", "notes/old/a b.md", "notes/logo.png"], "# Hi\n"))
    with pytest.warns(InputWarning, match="skipped 1 files"):
        assert read_documents(Path("notes").resolve()) == {"notes/a b.md": "# Hi", "notes/old/a b.md": "# Hi"}
    assert list(read_documents(["./notes/old/../a b.md", "notes/a b.md"])) == ["notes/a b.md"]
    assert read_documents("notes/a b.md", format="lines") == {"notes/a b.md:1": "# Hi"}


def test_file_keeps_its_id_in_any_working_directory(monkeypatch):
    write_files({"one/README.md": "first", "two/README.md": "second"})
    file_ids = FileIds()
    monkeypatch.chdir("one")
    assert read_ids("README.md", file_ids=file_ids) == ["README.md"]
    monkeypatch.chdir("../two")
    file_ids = FileIds(file_ids.ids_by_path)
    assert read_ids(["README.md", "../one"], file_ids=file_ids) == ["two/README.md", "README.md"]


def test_base_directory_replaces_the_working_directory(monkeypatch):
    write_files({"notes/a.md": "kite"})
    file_ids = FileIds(base_directory=Path.cwd())
    monkeypatch.chdir("notes")
    assert read_ids(".", file_ids=file_ids) == ["notes/a.md"]


def test_piped_documents_get_distinct_ids(monkeypatch):
    file_ids = FileIds(existing_ids={"standard input (2)"})
    documents = []
    for text in ["kite", "boat", '{"text": "barn"}']:
        pipe_text(monkeypatch, text)
        documents += CollectionReader(file_ids=file_ids).read("-")
    assert [document.id for document in documents] == ["standard input", "standard input (3)", "standard input (4):1"]
    assert {document.source for document in documents} == {None}


def test_unreadable_files_in_a_directory_are_skipped_and_named():
    unreadable = {
        "in/binary.txt": b"\0\1\2",
        "in/latin.txt": "café".encode("cp1252"),
        "in/prices.csv": "year,price\n2020,3\n",
        "in/damaged.pdf": b"%PDF-1.4\n",
        "in/damaged.html": "<div>" * 3000,
        "in/truncated.txt.gz": gzip.compress(b"kite")[:-9],
    }
    write_files({"in/a.txt": "kite", **unreadable})
    os.mkfifo("in/fifo.txt")
    Path("in/dangling.txt").symlink_to("missing")
    reader = CollectionReader()
    with pytest.warns(InputWarning) as warnings:
        assert [document.id for document in reader.read("in")] == ["in/a.txt"]
    messages = " ".join(str(warning.message) for warning in warnings)
    for name in [*unreadable, "in/fifo.txt", "in/dangling.txt"]:
        assert name in messages
    assert reader.skipped_paths == {str(Path(name).resolve()) for name in unreadable}


@ignore_input_warnings
@pytest.mark.parametrize("source", ["in", "in.zip"])
def test_file_without_suffix_is_read_only_on_request(source):
    files = {"in/a.txt": "kite", "in/id_rsa": "secret", "in/server.pem": "secret", "in/la010189": TREC_DOCUMENTS}
    write_files(files)
    with zipfile.ZipFile("in.zip", "w") as archive:
        for name in files:
            archive.write(name)

    def read_texts(**options):
        return [document.text for document in CollectionReader(**options).read(source)]

    assert read_texts() == read_texts(include="in/*") == ["kite", "Red\nfox", "a < b"]
    assert read_texts(format="lines", exclude="*.pem") == ["kite"]
    assert read_texts(include="id_rsa") == ["secret"]
    assert read_documents("in/id_rsa") == {"in/id_rsa": "secret"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include": "*.md"}, ["a.md", "api/b.md", "api/old/c.md"]),
        ({"include": "api/*.md"}, ["api/b.md"]),
        ({"include": ["docs/api", "*.txt"], "exclude": "old/"}, ["api/b.md", "d.txt"]),
        ({"exclude": ["api/**", "a.*"]}, ["d.txt"]),
        ({"exclude": "docs"}, ["a.md", "api/b.md", "api/old/c.md", "d.txt"]),
    ],
)
def test_globs(options, expected):
    write_files(dict.fromkeys(["docs/a.md", "docs/api/b.md", "docs/api/old/c.md", "docs/d.txt"], "kite"))
    assert read_ids("docs", **options) == [f"docs/{name}" for name in expected]


def test_files_are_listed_apart_from_reading():
    write_files({"in/a.md": "kite", "in/b.html": "<title>Lake</title><p>boat", "in/c.py": "# barn", "in/out.txt": "x"})
    reader = CollectionReader(outputs=["in/out.txt"])
    files = reader.list_files(["in"])
    assert [file.name for file in files] == ["in/a.md", "in/b.html", "in/c.py"]
    page, program = reader.read_files(files[1:])
    assert (page.full_text, page.markup, page.file_name, page.source) == (
        "Lake\nboat",
        "markdown",
        "in/b.html",
        files[1].path,
    )
    assert (program.text, program.markup) == ("# barn", "code")
    with pytest.raises(InputError, match="no such file"):
        reader.list_files(["missing"])
