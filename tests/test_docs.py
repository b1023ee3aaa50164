"""The README's and the docs' examples run as written, on tiny files of the names that they use."""

import gzip
import io
import json
import re
import shlex
from pathlib import Path

import pytest

from jaxnets.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TEXTS = ["new york coffee", "cold brew coffee", "how to brew", "seen any films"] * 3
LOCAL_MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": "bi_encoder",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "cross_encoder",
}
"""A directory takes precedence over a model of its name on the Hub."""


def find_examples(page):
    """Return each code block's language and code. Those with >>> run as doctests."""
    return re.findall(r"(?ms)^```(sh|python)\n(?!>>>|make )(.*?)^```", page.read_text())


def get_page_name(page):
    return str(page.relative_to(ROOT))


def format_table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def make_file_contents():
    document_ids = [f"notes/{index}.txt" for index in range(4)]
    judgements = [
        (query, document_id, int(query == index + 1))
        for query in (1, 2)
        for index, document_id in enumerate(document_ids)
    ]
    indexed_texts = list(enumerate(TEXTS))
    return dict(zip(document_ids, TEXTS, strict=False)) | {
        "corpus.txt reviews/a.txt new-text/a.txt": "\n".join(TEXTS * 10),
        "queries.txt other.txt texts.txt": "\n".join(TEXTS),
        "pairs.tsv": "new\tyork\t9\nnew\tbrew\t1\ncold\tbrew\t5",
        "reviews.csv new.csv test.csv pairs.csv typos.csv": format_table(
            "label,text,source,target", ((index % 2, text, text[:3], text[:2]) for index, text in indexed_texts)
        ),
        "dialogues.jsonl test.jsonl": "\n".join(
            json.dumps({"turns": [text, f"{text} {index}"]}) for index, text in indexed_texts
        ),
        "more.jsonl": '{"id": "tea", "text": "cold tea"}',
        "tickets.csv": "id,text,team,year\n1,refund my order,billing,2026\n2,reset my password,accounts,2025",
        "qrels.txt": "\n".join(f"{query} 0 {document} 1" for query, document, grade in judgements if grade),
        "first.run": "\n".join(f"{query} Q0 {document} 1 1 old" for query, document, _ in judgements),
        "answers.csv": format_table("query,document,label", ((TEXTS[0], t, int(t == TEXTS[0])) for t in TEXTS)),
        "train.letor test.letor": "\n".join(
            f"{grade} qid:{query} 1:{grade} # {document}" for query, document, grade in judgements
        ),
        "clicks.csv": format_table(
            "session,query,document,rank,click",
            ((1, query, document, document_ids.index(document), grade) for query, document, grade in judgements),
        ),
        "events.csv": format_table("session,time,item", ((index // 4, index, index % 7) for index in range(400))),
    }


@pytest.fixture
def example_files(empty_directory):
    for names, content in make_file_contents().items():
        for path in map(Path, names.split()):
            path.parent.mkdir(exist_ok=True)
            path.write_text(content + "\n")
    Path("notes.txt.gz").write_bytes(gzip.compress(Path("corpus.txt").read_bytes()))
    for name, directory in LOCAL_MODELS.items():
        Path(name).parent.mkdir()
        Path(name).symlink_to(ROOT / "tests/encoders/data" / directory)


@pytest.mark.filterwarnings("ignore::jaxnets.errors.InputWarning")
@pytest.mark.parametrize("page", [*filter(find_examples, PAGES)], ids=get_page_name)
def test_examples_run(page, example_files, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"hello\n")))
    namespace = {}
    for language, code in find_examples(page):
        if language == "python":
            exec(code, namespace)
            continue
        for command in re.split(r"\n|&&", code.strip()):
            program, *arguments = shlex.split(command, comments=True)
            assert (program, run(arguments)) == ("jaxnets", 0), command


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
