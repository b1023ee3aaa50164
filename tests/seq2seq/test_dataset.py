import json
from pathlib import Path

import numpy as np
import pytest

from jaxnets.data.options import TableOptions
from jaxnets.data.ragged import RaggedArray
from jaxnets.data.units import fit_units
from jaxnets.errors import InputError
from jaxnets.seq2seq.dataset import Columns, PairIds, read_pairs, read_source_texts
from jaxnets.seq2seq.extended_vocabulary import extend_ids, extend_units, restore_unknown_tokens

JSON_ROWS = [{"source": "café", "target": "x;\ny"}, {"source": "b c", "target": None}]


def test_many_lengths_need_few_shapes_and_little_padding():
    lengths = np.random.default_rng(0).geometric(0.1, (2, 50_000))
    lengths[0, 0] = 1000
    buckets = PairIds(*(RaggedArray(np.zeros(side.sum(), np.int32), side) for side in lengths)).pad_buckets(passes=10)
    arrays = [array for _, sides in buckets for array in sides]
    assert len(buckets) <= 8
    assert sorted(np.concatenate([rows for rows, _ in buckets])) == list(range(50_000))
    assert sum((array >= 0).sum() for array in arrays) == lengths.sum()
    assert sum(array.size for array in arrays) < 2.6 * lengths.sum()


@pytest.mark.filterwarnings("ignore::jaxnets.errors.InputWarning")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", 'Pairs\r\n\r\nTarget;id;SOURCE\r\n"x; y";1;cafe\u0301\r\n;;\r\n;2;b  c\r\n'),
        ("t.txt", "source\ttarget\ncafé\tx; y\nb c\t\n"),
        ("t.jsonl", "\n".join(map(json.dumps, JSON_ROWS))),
        ("t.json", json.dumps(JSON_ROWS)),
    ],
)
def test_tables_as_people_save_them(name, content):
    Path(name).write_text(content)
    pairs = read_pairs(name, Columns(), TableOptions())
    assert (pairs.sources, pairs.targets) == (["café", "b c"], ["x; y", ""])


def test_a_blank_line_in_a_single_column_is_a_row_and_a_header_is_no_source():
    Path("t.csv").write_text('source\na\n\nsource\n""\n\n')
    assert read_source_texts("t.csv", Columns(), TableOptions()).sources == ["a", "", "source", ""]
    Path("t.txt").write_text("source\ttarget\na\tb\n")
    with pytest.raises(InputError, match="line 1 looks like a table's header"):
        read_source_texts("t.txt", Columns(), TableOptions())


@pytest.mark.parametrize("level", ["char", "subword", "word"])
def test_extended_ids_round_trip_unknown_tokens(level):
    units, _ = fit_units(["tea and more tea"], level, None)
    sources = ["tea", "thé 緑茶 and <unk> thé"]
    targets = ["more tea", "緑茶 <unk> thé"]
    for texts in (sources, targets):
        ids = extend_ids(units, units.encode(texts), texts, sources)
        assert [extend_units(units, source).decode(row) for source, row in zip(sources, ids, strict=True)] == texts


def test_a_restored_output_has_exactly_the_unknown_tokens_of_its_source():
    rng = np.random.default_rng(0)
    for _ in range(200):
        source = rng.integers(2, 9, rng.integers(8)).tolist()
        output = rng.choice([2, 3, 4, 5, *source], rng.integers(8)).tolist()
        restored = restore_unknown_tokens(source, output, vocabulary_size=6)
        assert [token for token in restored if token >= 6] == [token for token in source if token >= 6]
