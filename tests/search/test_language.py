import pytest

from jaxnets import InputError
from jaxnets.search.language import check_language, guess_language


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("The cats are running to the houses", "english"),
        ("red running shoes", "english"),
        ("Die Katzen laufen nicht zu den Häusern", "german"),
        ("Les chats courent dans les maisons avec nous", "french"),
        ("Ele não está em casa com uma amiga", "portuguese"),
        ("ذهب الولد إلى المدرسة", "arabic"),
        ("پسر به مدرسه می رود", "persian"),
        ("Η γάτα τρέχει στο σπίτι", "greek"),
        ("A to jest kot i on biegnie do domu", "none"),
        ("東京は日本の首都です", "none"),
        ("", "none"),
    ],
)
def test_guess_language(text, language):
    assert guess_language([text]) == language


@pytest.mark.parametrize("suffix", ["", " example com"])
@pytest.mark.parametrize("repetitions", [1, 100])
def test_repeated_tokens_do_not_decide_the_language(suffix, repetitions):
    """The tokens "num" and "com" are Portuguese stop words."""
    texts = [
        "trial enrolled num patients aged num num years",
        "num samples showed num percent reduction blood pressure",
        "dietary habits surveyed num households num regions",
    ]
    if suffix:
        texts = [f"{text}{suffix} and the others that were there" for text in texts]
    assert guess_language(texts * repetitions) == "english"


def test_check_language_accepts_codes_and_names():
    assert [check_language(name) for name in ("DE", "Finnish", "none")] == ["german", "finnish", "none"]
    with pytest.raises(InputError, match=r"`language` must be one of .*, not 'klingon'"):
        check_language("klingon")
