"""`jaxnets search`: indexes, queries and runs."""

import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from typing import Any

from jaxnets import search
from jaxnets.cli.commands import Argument, Command, make_output_argument, to_paths
from jaxnets.cli.console import print_json, print_rows
from jaxnets.cli.evaluations import EVALUATE_RUNS
from jaxnets.cli.training import make_train_command, run_training
from jaxnets.matching.options import RerankOptions
from jaxnets.notes import print_note
from jaxnets.outputs import lock_output
from jaxnets.search import options
from jaxnets.search.feedback.options import FeedbackOptions
lazy from jaxnets.data.formats.trec import Run, escape_id, format_run
lazy from jaxnets.search.model import Index
lazy from jaxnets.serialization import check_model_output, check_result_output

INDEX = Argument("index", "a stored index")
QUERIES = Argument("queries", "JSON Lines, a table, TREC topics, or a query on each line")
DOCUMENTS = Argument("documents", "directories, text files, HTML, PDF, tables or TREC files", nargs="+")
RUN_OUTPUT = make_output_argument("RUN", "where to write the run (default: standard output)", required=False)


def _format_id(id: str) -> str:
    """Return a spelling of an id that is safe to print and that commands accept back."""
    return id if id.isprintable() else escape_id(id)


def build_index(documents: list[str], json: bool, **keywords: Any) -> None:
    """Index documents, and train a dual encoder on them."""

    def describe(index: Index) -> str:
        return f"saved {len(index):,} documents to {keywords['output']}"

    index = run_training(search.index, to_paths(documents), keywords, describe)
    if json:
        print_json({"documents": len(index), "language": index.language, "settings": index.settings})


@contextmanager
def open_locked_index(path: str) -> Generator[Index]:
    """Load the index at `path`, and keep other processes from writing that file until the block ends."""
    search.load(path)  # refuses another kind of file before the lock is created
    check_model_output(path)
    with lock_output(path):
        yield search.load(path)


def update_index(path: str, update: Callable[[Index], Index]) -> None:
    """Call `update`, which saves a successor of the index at `path`, while no other process can write that file."""
    with open_locked_index(path) as previous:
        updated = update(previous)
    print_note(f"{path} had {len(previous):,} documents, and now has {len(updated):,}")


def add_documents(index: str, documents: list[str], **keywords: Any) -> None:
    """Add documents, or replace those of the same id."""
    update_index(index, lambda previous: previous.add(to_paths(documents), output=index, progress=True, **keywords))


def remove_documents(index: str, ids: list[str], **keywords: Any) -> None:
    """Remove documents, so that `sync` does not restore them."""
    update_index(index, lambda previous: previous.remove(ids, output=index, progress=True, **keywords))


def sync_index(index: str, sources: Sequence[str] = (), **keywords: Any) -> None:
    """Read the new and changed files of an index's sources, and drop the deleted ones."""
    update_index(index, lambda previous: previous.sync(sources, output=index, progress=True, **keywords))


def train_index(index: str, json: bool, **keywords: object) -> None:
    """Improve an index in place, from judged queries or from clicks."""
    with open_locked_index(index) as previous:
        report = search.train(previous, output=index, progress=True, **keywords).report
    if json:
        print_json(report.to_dict())
        return
    print_rows(
        [
            ("queries", report.queries),
            ("held-out nDCG@10 before", report.before),
            ("held-out nDCG@10 after", report.after),
            ("kept", ", ".join(report.changes) or "nothing: the index is unchanged"),
        ]
    )


def list_documents(index: str, json: bool, **keywords: Any) -> None:
    """Print the id and the stored fields of each document."""
    fields_by_id = search.load(index).list_documents(**keywords)
    if json:
        print_json([{"id": id, "fields": fields} for id, fields in fields_by_id.items()])
    else:
        print_rows(
            [_format_id(id), *(f"{name}={value}" for name, value in fields.items())]
            for id, fields in fields_by_id.items()
        )


def query_index(index: str, text: list[str], json: bool, **keywords: Any) -> None:
    """Print the id, the score and a snippet of the best documents."""
    hits = search.load(index).query(" ".join(text), **keywords)
    for word, correction in hits[0].corrections.items() if hits else ():
        print_note(f"no document has {word!r}; searched for {correction!r} instead")
    if json:
        print_json([hit.to_dict() for hit in hits])
    elif keywords.get("passages"):
        print_rows((_format_id(hit.id), hit.score, " ".join(hit.passage.split())) for hit in hits)
    else:
        print_rows((_format_id(id), score, snippet) for id, score, snippet in hits)


def emit_run(
    create_run: Callable[[], Run], input_paths: Sequence[str], output: str | None, tag: str, json: bool
) -> None:
    """Check `output`, then create a run and write it there or to standard output."""
    if output is not None:
        check_result_output(output, input_paths)
    run = create_run()
    if output is not None:
        search.write_run(run, output, tag, inputs=input_paths)
    if json:
        print_json(run)
    elif output is None:
        sys.stdout.writelines(format_run(run, tag))


def run_queries(
    index: str,
    queries: str,
    json: bool,
    output: str | None = None,
    tag: str = options.RunFileOptions.tag,
    **keywords: Any,
) -> None:
    """Answer a file of queries with a TREC run."""
    emit_run(lambda: search.load(index).run(queries, **keywords), [index, queries], output, tag, json)


def rerank_run(
    model: str,
    run: str,
    queries: str,
    documents: list[str],
    json: bool,
    output: str | None = None,
    tag: str = options.RunFileOptions.tag,
    **keywords: Any,
) -> None:
    """Reorder the top of any TREC run with a matcher."""
    input_paths = [model, run, queries, *documents]
    emit_run(
        lambda: search.rerank(model, run, queries, to_paths(documents), **keywords), input_paths, output, tag, json
    )


def write_features(index: str, queries: str, output: str, **keywords: Any) -> None:
    """Write a run's scores as a LETOR file, to train a ranker on."""
    check_result_output(output, [index, queries, keywords.get("qrels", index), *keywords.get("runs", ())])
    search.features(search.load(index), queries, output, **keywords)


COMMANDS = [
    make_train_command(build_index, [DOCUMENTS], options.IndexOptions, name="index", output="INDEX"),
    Command("add", add_documents, [INDEX, DOCUMENTS], [options.AddOptions]),
    Command(
        "remove",
        remove_documents,
        [INDEX, Argument("ids", "as `list` or `query` prints them", "ID", "+", is_path=False)],
        [options.UpdateOptions],
    ),
    Command(
        "sync",
        sync_index,
        [INDEX, Argument("sources", "files and directories to follow too, or instead of missing ones", "SOURCE", "*")],
        [options.AddOptions],
    ),
    Command("list", list_documents, [INDEX], [options.FilterOptions], json=True),
    Command(
        "query",
        query_index,
        [INDEX, Argument("text", 'the query; documents with a "quoted phrase" rank first', nargs="+", is_path=False)],
        [options.QueryOptions],
        json=True,
    ),
    Command(
        "run", run_queries, [INDEX, QUERIES, RUN_OUTPUT], [options.BatchOptions, options.RunFileOptions], json=True
    ),
    Command(
        "rerank",
        rerank_run,
        [
            Argument("model", "a model from `match train`"),
            Argument("run", "the first stage's TREC run"),
            QUERIES,
            Argument("documents", "as for `index`, or an index", nargs="+"),
            RUN_OUTPUT,
        ],
        [RerankOptions, options.RunFileOptions],
        json=True,
    ),
    Command(
        "features",
        write_features,
        [INDEX, QUERIES, make_output_argument("FILE", "the LETOR file to write")],
        [options.FeatureOptions],
    ),
    Command("train", train_index, [INDEX], [FeedbackOptions], json=True),
    EVALUATE_RUNS,
]
