import random

import pytest

from jaxnets.data.tokenizer import Tokenizer, normalize_query


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("The CAT, the cat.", ["the", "cat", "the", "cat"]),
        ("Straße STRASSE", ["strasse", "strasse"]),
        ("cafe\u0301 café ｃａｆé", ["café"] * 3),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("SKU-123 sku‑123 snake_case __init__ 3.14", ["sku-123", "sku-123", "snake_case", "__init__", "3.14"]),
        ("don’t 'quoted' well--then end.Next", ["don't", "quoted", "well", "then", "end", "next"]),
        ("北京大学 iPhone手机 猫", ["北京", "京大", "大学", "iphone", "手机", "猫"]),
        ("soft\u00adware a\u200bb", ["software", "a", "b"]),
        ("\x1b[1;31mError\x1b[0m", ["error"]),
        ("안녕 세상", ["안녕", "세상"]),
    ],
)
def test_word_tokenizer_rules(text, tokens):
    assert Tokenizer.WORDS(text) == tokens


def test_ascii_text_is_split_as_it_is_beside_other_text():
    rng = random.Random(0)
    characters = [*map(chr, range(128)), *"aZ09_'-. " * 20]
    for _ in range(500):
        text = "".join(rng.choices(characters, k=40))
        assert [*Tokenizer.WORDS(text), "é"] == Tokenizer.WORDS(f"{text} é")


def test_whitespace_tokenizer_does_not_normalize():
    assert Tokenizer.WHITESPACE("The  cafe\u0301,\t東京都 ") == ["The", "cafe\u0301,", "東京都"]


def test_normalize_query_folds_case_form_and_whitespace():
    assert normalize_query(" Cafe\u0301\u00a0 İZMİR ") == "café izmir"


@pytest.mark.parametrize("text", ["alpha beta gamma", "alpha,beta,gamma", "東京都庁舎前広場"])
def test_any_block_boundary_loses_no_token(text):
    for offset in range(len(text)):
        head, tail = Tokenizer.WORDS.split_incomplete_tail(text[:offset])
        assert Tokenizer.WORDS(head) + Tokenizer.WORDS(tail + text[offset:]) == Tokenizer.WORDS(text)
