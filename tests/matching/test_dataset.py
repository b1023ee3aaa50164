import math
import zlib
from pathlib import Path

import jax
import numpy as np
import pyarrow as pa
import pytest

from jaxnets import InputError, InputWarning
from jaxnets.data.ragged import RaggedArray
from jaxnets.embeddings import WordVectors
from jaxnets.matching import sampling
from jaxnets.matching.dataset import read_pairs
from jaxnets.matching.lexicon import Lexicon, hash_trigrams
from jaxnets.matching.options import PairOptions
from jaxnets.matching.scoring import split_long_documents

ROWS = [("tea", "green tea", 1.0), ("tea", '"black" coffee', 0.0)]


def read_rows(data, *, has_labels=True, **options):
    pairs = read_pairs(data, PairOptions(**options), has_labels=has_labels)
    columns = (pairs.lists.query_indices, pairs.document_indices, pairs.lists.labels)
    return [(pairs.texts[query], pairs.texts[document], label) for query, document, label in zip(*columns, strict=True)]


def test_every_kind_of_table_gives_the_same_pairs():
    records = [{"question": query, "Passage": document, "relevance": label} for query, document, label in ROWS]
    Path("first.csv").write_text("label;query;document\n1,0;tea;green tea\n")
    Path("second.jsonl").write_text('{"query": "tea", "text": "\\"black\\" coffee", "label": 0}\n')
    for data in (ROWS, iter(ROWS), records, pa.Table.from_pylist(records), ["first.csv", "second.jsonl"]):
        assert read_rows(data) == ROWS


@pytest.mark.parametrize("has_labels", [True, False])
def test_tab_separated_rows_need_no_header(has_labels):
    Path("pairs.txt").write_text('tea\tgreen tea\t1\ntea\t"black" coffee\t0\n')
    with pytest.warns(InputWarning, match="found no header"):
        actual = read_rows("pairs.txt", has_labels=has_labels)
    assert [row[:2] for row in actual] == [row[:2] for row in ROWS]


def test_each_column_has_an_option():
    records = [{"a": query, "b": document, "c": label} for query, document, label in ROWS]
    assert read_rows(records, query_column="a", document_column="b", label="c") == ROWS
    with pytest.raises(InputError, match="`query_column`"):
        read_rows(records)


def test_a_guessed_label_and_an_unread_column_are_reported():
    records = [{"query": query, "document": document, "score": label, "year": 1} for query, document, label in ROWS]
    with pytest.warns(InputWarning) as warnings:
        assert read_rows(records) == ROWS
    messages = " ".join(str(warning.message) for warning in warnings)
    assert "'score' as the label" in messages
    assert "'year'" in messages


def test_a_labelled_row_without_words_is_reported():
    with pytest.warns(InputWarning, match="in 1 of 3 labelled rows .* row 3"):
        read_rows([*ROWS, ("Total", "", 1)])


def test_queries_that_differ_in_case_or_spacing_are_one_query():
    rows = [("Cold brew", "a", 1), ("cold\xa0brew", "b", 0), ("c++", "a", 1), ("c#", "a", 0)]
    pairs = read_pairs(rows, PairOptions(), has_labels=True)
    assert pairs.lists.compute_rankable_mask().tolist() == [True, True, False, False]


def test_a_list_has_only_less_relevant_rows_of_its_query():
    rows = [("a", "x x x", 0), ("a", "x", 0), ("a", "y", 1), ("a", "y y y y", 2), ("b", "x", 1), ("c", "x", 0)]
    pairs = read_pairs([*rows, ("c", "y", 1)], PairOptions(), has_labels=True)
    anchors = sampling.select_anchors(pairs.lists, is_pointwise=False)
    max_lengths = sampling.compute_max_document_lengths(pairs, anchors)
    assert np.transpose([*anchors, max_lengths]).tolist() == [[2, 0, 2, 3], [3, 0, 3, 4], [6, 5, 1, 1]]

    list_rows, mask = jax.device_get(sampling.sample_lists(anchors, 3, jax.random.key(0)))
    assert [row[row_mask].tolist() for row, row_mask in zip(list_rows, mask, strict=True)] == [
        [2, 0, 1],
        [3, 0, 1, 2],
        [6, 5],
    ]


def test_trigrams_include_the_word_boundaries():
    expected = [zlib.crc32(trigram) % 4096 for trigram in (b"#te", b"tea", b"ea#")]
    assert hash_trigrams("tea") == expected + [-1] * 7
    assert hash_trigrams("internationally") != hash_trigrams("internationalism")


def test_idf_counts_each_document_once():
    lexicon = Lexicon.fit(["a", "b", "c"], RaggedArray.from_rows([[0, 0, 1], [0]]), None, 4)
    expected = [1 - math.log(1 + frequency) / math.log(4) for frequency in (2, 1, 0)]
    assert lexicon.idf.tolist() == pytest.approx(expected)


def test_pretrained_vectors_cover_words_that_training_never_saw():
    vectors = WordVectors.from_arrays(["Car", "auto", "cat"], [[1, 0], [1, 0], [0, 1]])
    lexicon = Lexicon.fit(["\n", "<unk>", "car"], RaggedArray.from_rows([[2]]), vectors, 64)
    table = lexicon.build_table(["car", "auto", "zebra"])
    assert table.vectors[0] @ table.vectors[1] == pytest.approx(1)
    assert np.linalg.norm(table.vectors[2]) == pytest.approx(1)
    assert table.idf[2] == 1


def test_passages_cover_every_word_and_stay_within_their_document():
    lengths = np.array([0, 5, 600, 601, 2345])
    documents = RaggedArray(np.arange(lengths.sum()), lengths)
    passages, rows = split_long_documents(documents)
    assert np.bincount(rows).tolist() == [1, 1, 1, 3, 11]
    for row, document in enumerate(documents):
        assert np.unique(passages.take(rows == row).values).tolist() == document.tolist()
