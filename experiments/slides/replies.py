"""Which of five replies does a dual encoder match with which of five questions? It has seen none of them.

    .venv/bin/python experiments/slides/replies.py DIALOGUES

The questions suit the Self-dialogue Corpus, which is about films, music and sport. The image is build/replies.png.
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp

from jaxnets import responses
from jaxnets.figures import plot_matrix
from jaxnets.responses import network

REPLY_BY_QUESTION = {
    "Who is your favorite band?": "The Beatles, by far.",
    "Did you watch the game last night?": "No, who won?",
    "When did that come out?": "In 1994, I think.",
    "Who directed it?": "Steven Spielberg did.",
    "Thanks for the tip!": "You are welcome.",
}


def main(dialogues: object, epochs: int = 2, **options: object) -> None:
    model = responses.train(dialogues, epochs=epochs, progress=True, **options)
    questions = list(REPLY_BY_QUESTION)
    for question, reply in zip(questions, model.replies(questions), strict=True):
        print(f"{question:36} {reply}")

    ids = jnp.asarray(model.encode(REPLY_BY_QUESTION.items()))
    vectors = jax.jit(network.apply, static_argnames="config")(model.params, ids, config=model.config)
    probabilities = jax.nn.softmax(vectors.context @ vectors.reply.T / network.TEMPERATURE)
    Path("build").mkdir(exist_ok=True)
    plot_matrix(probabilities, questions, list(REPLY_BY_QUESTION.values()), "build/replies.png")


if __name__ == "__main__":
    main(sys.argv[1])
