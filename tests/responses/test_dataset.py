import json
from pathlib import Path

import numpy as np
import pytest

from jaxnets.data.vocabulary import Vocabulary
from jaxnets.errors import InputWarning
from jaxnets.responses.dataset import read_dialogues
from jaxnets.responses.options import DialogueOptions

EXPECTED_TURNS = [["Hi", "Hello"], ["Bye", "42"]]
CHATS = [
    {"messages": [{"role": "system", "content": "x"}, *({"role": "user", "content": text} for text in turns)]}
    for turns in EXPECTED_TURNS
]


def read_texts(data, **options):
    return [[turn.text for turn in turns] for turns in read_dialogues(data, DialogueOptions(**options)).dialogues]


def test_windows_stay_inside_their_dialogue():
    with pytest.warns(InputWarning, match="left out 2 dialogues of at most one turn, such as dialogue 2"):
        dialogues = read_dialogues([["a", "b c", "d", "e"], ["lone"], ["f", "", "g"], []], DialogueOptions())
    vocabulary, _ = Vocabulary.fit(dialogues.texts, "whitespace", 1, 99)
    ids = dialogues.encode_turns(vocabulary)
    windows = dialogues.select_windows(ids, dialogues.reply_indices - 1, np.array([2, 0, 2, 2]))
    assert list(map(vocabulary.decode, windows)) == ["a\n", "\n", "b c\nd\n", "f\n"]


@pytest.mark.filterwarnings("ignore::jaxnets.errors.InputWarning")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.jsonl", '{"Turns": ["Hi", "", "Hello"]}\n\n{"turns": [{"text": "Bye"}, 42]}'),
        ("d.jsonl", "\n".join(map(json.dumps, CHATS))),
        ("d.csv", "Chats\r\nDialogue;speaker;Text\r\n7;a;Hi\r\n８;a;Bye\r\n;;\r\n7;b;Hello\r\n8;b;42\r\n"),
        ("d.tsv", "reply\tcontext\nHello\tHi\n42\tBye\n"),
    ],
)
def test_dialogues_as_people_save_them(name, content):
    Path(name).write_text(content)
    assert read_texts(name) == EXPECTED_TURNS


def test_each_column_has_an_option():
    assert read_texts([{"chat": turns} for turns in EXPECTED_TURNS], turns_column="chat") == EXPECTED_TURNS
    rows = {"thread": [1, 1, 2, 2], "body": ["Hi", "Hello", "Bye", "42"]}
    assert read_texts(rows, dialogue_column="thread", text_column="body") == EXPECTED_TURNS
    rows = {"question": ["Hi", "Bye"], "answer": ["Hello", 42]}
    assert read_texts(rows, context_column="question", reply_column="answer") == EXPECTED_TURNS
