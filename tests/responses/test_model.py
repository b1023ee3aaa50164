import runpy
import signal
from pathlib import Path

import jax
import numpy as np
import pytest
from contract import check_trained_model

from jaxnets.errors import InputError
from jaxnets.responses import Recall, load, train
from jaxnets.responses.dataset import read_dialogues
from jaxnets.responses.options import DialogueOptions
from jaxnets.responses.retrieval import sample_choices

CAPITALS = {"Peru": "Lima", "Mali": "Bamako", "Cuba": "Havana", "Fiji": "Suva", "Oman": "Muscat", "Togo": "Lomé"}


def make_dialogues(count, bland_fraction=0.0, seed=0):
    """The first turn determines the last, with which it shares no word."""
    rng = np.random.default_rng(seed)
    return [
        [
            f"{rng.choice(list('abcdefghij'))} {rng.integers(10)} {country}",
            "Its capital?",
            "No idea." if rng.random() < bland_fraction else f"{CAPITALS[country]}{rng.choice(['.', ' again'])}",
        ]
        for country in rng.choice(list(CAPITALS), count)
    ]


@pytest.fixture(scope="module")
def retriever(tmp_path_factory):
    path = tmp_path_factory.mktemp("retriever") / "m"
    train(make_dialogues(200), dim=16, hidden=16, epochs=15, learning_rate=0.02, output=path)
    return load(path)


@pytest.fixture(scope="module")
def generator(tmp_path_factory):
    path = tmp_path_factory.mktemp("generator") / "m"
    options = {"dim": 16, "hidden": 32, "dropout": 0, "epochs": 12, "learning_rate": 0.01}
    train(make_dialogues(400, bland_fraction=0.5), model="generate", output=path, **options)
    return load(path)


def test_a_known_reply_is_selected_by_an_earlier_turn(retriever):
    replies = retriever.replies([[country, "Its capital?"] for country in CAPITALS] + ["", "unseen words"])
    assert [text.split()[0].rstrip(".") for text in replies[:6]] == list(CAPITALS.values())
    assert retriever.replies([]) == []
    assert set(replies[6:]) <= set(retriever.candidates)
    conversation = ["Peru", "Its capital?"]
    assert retriever.reply(conversation) != retriever.reply([replies[0].upper() + "!", *conversation])
    assert retriever.evaluate(make_dialogues(50, seed=1))["recall_at_2"] > 0.95
    with pytest.raises(InputError, match="conversation 2: the text has 1,025 tokens"):
        retriever.replies(["a", ["a " * 1025, "b"]])


def test_the_retrievers_apply_gives_the_cosines_of_best(retriever):
    conversations = [["Peru", "Its capital?"], "Mali"]
    cosines = check_trained_model(retriever, conversations)
    for row, replies in enumerate(retriever.best(conversations, 3)):
        expected = [cosines[row, retriever.candidates.index(reply.text)] for reply in replies]
        assert [reply.score for reply in replies] == pytest.approx(expected, abs=1e-5)


def test_a_generated_reply_uses_the_context_and_is_not_the_blandest(generator):
    conversations = [[f"a 1 {country}", "Its capital?"] for country in CAPITALS]
    assert "No idea." in generator.replies(conversations, temperature=0)
    replies = generator.replies(conversations, temperature=1, variety=1)
    assert "No idea." not in replies
    assert sum(text.startswith(capital) for text, capital in zip(replies, CAPITALS.values(), strict=True)) >= 4
    assert generator.replies(conversations[::-1], temperature=1, variety=1) == replies[::-1]
    assert generator.replies([]) == []


def test_the_generators_apply_gives_the_perplexity_of_evaluate(generator):
    dialogues = make_dialogues(3, seed=1)
    log_probabilities = check_trained_model(generator, dialogues)
    replies = generator.units.encode(text for turns in dialogues for text in turns[1:]).append_eos()
    token_scores = [log_probabilities[row, np.arange(len(ids)), ids] for row, ids in enumerate(replies)]
    expected = np.exp(-np.concatenate(token_scores).mean())
    assert generator.evaluate(dialogues).to_dict()["perplexity"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("options", [{"model": "retrieve"}, {"model": "generate", "cell": "elman"}], ids=str)
def test_a_resumed_run_equals_an_uninterrupted_one(options):
    dialogues = make_dialogues(30)
    options = options | {"dim": 4, "hidden": 4, "epochs": 3}
    expected = train(dialogues, **options)

    def interrupt(report):
        if report.epoch > 0.9:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(dialogues, output="m", callback=interrupt, **options)
    epochs = []
    resumed = train(dialogues, output="m", resume=True, callback=lambda report: epochs.append(report.epoch), **options)
    assert epochs[0] > 1
    assert resumed.history == expected.history
    jax.tree.map(np.testing.assert_array_equal, resumed.params, expected.params)


def test_choices_differ_and_ties_count_against_the_reply():
    dialogues = read_dialogues(make_dialogues(60), DialogueOptions())
    choices = sample_choices(dialogues)
    assert choices[:, 0].tolist() == dialogues.reply_indices.tolist()
    assert {len({dialogues.texts[index] for index in row}) for row in choices} == {10}
    assert Recall.from_scores(np.array([[0.0] * 10, [2, 2, *[1] * 8]])) == Recall(0, 0.5, 0.5, 2)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (["Hi", "Hello"], {}, "dialogue 1: a dialogue is a list of turns"),
        ([["Hi"]], {}, "no dialogue has two turns"),
        ([], {}, "no dialogue has two turns"),
        ([{"chat": ["a", "b"]}], {}, "the columns are 'chat'.*'turns'"),
        ([{"dialogue": "", "text": "a"}], {}, "row 1: the dialogue is empty"),
        ([["a", {"who": "b"}]], {}, "has no 'content' or 'text'"),
        ([["a", "b"], ["c", "B"]], {}, "every reply is the same"),
        ([["a", "b"]], {"context": 0}, "`context` must be"),
        ([["a", "b"]], {"cell": "gru"}, "`cell` is for `model='generate'`"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(InputError, match=message):
        train(data, **options)


def test_the_replies_slide_runs(capsys):
    slide = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "slides" / "replies.py"))
    slide["main"](make_dialogues(30), dim=4, hidden=4)
    assert "Who directed it?" in capsys.readouterr().out
    assert Path("build/replies.png").read_bytes().startswith(b"\x89PNG")
