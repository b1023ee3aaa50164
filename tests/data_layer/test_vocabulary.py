from jaxnets.data.tokenizer import Tokenizer
from jaxnets.data.vocabulary import CHARACTERS, EOS_ID, RESERVED_TOKENS, UNKNOWN_ID, Vocabulary


def test_tokens_are_ordered_by_frequency_and_limited():
    texts = ["c b A", "a b a d d"]
    vocabulary, rows = Vocabulary.fit(iter(texts), Tokenizer.WORDS, min_count=2, max_vocab=2)
    assert vocabulary.tokens == [*RESERVED_TOKENS, "a", "b"]
    expected = [[UNKNOWN_ID, 3, 2], [2, 3, 2, UNKNOWN_ID, UNKNOWN_ID]]
    assert [row.tolist() for row in rows] == expected
    assert [row.tolist() for row in vocabulary.encode(texts)] == expected
    assert vocabulary.decode([2, EOS_ID, 3, UNKNOWN_ID]) == "a\nb <unk>"


def test_pretokenized_input_disables_case_folding():
    vocabulary, _ = Vocabulary.fit([["Tea", "<unk>"]], Tokenizer.WORDS, min_count=1, max_vocab=10)
    assert vocabulary.encode(["Tea tea <unk>"]).values.tolist() == [2, UNKNOWN_ID, UNKNOWN_ID]


def test_characters_are_composed():
    vocabulary, rows = Vocabulary.fit(["e\u0301 é"], CHARACTERS, min_count=1, max_vocab=10)
    assert vocabulary.decode(rows[0]) == "é é"
    assert vocabulary.tokens == [*RESERVED_TOKENS, "é", " "]
