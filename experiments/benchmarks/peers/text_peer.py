"""Text classifiers in scikit-learn and PyTorch. Each prints its test accuracy, and imports only its own library.

text_peer.py tfidf TRAIN TEST default|tuned
text_peer.py cnn TRAIN TEST SETTINGS
"""

import json
import re
import sys
from pathlib import Path

import numpy as np

WORD = re.compile(r"\w+(?:['-]\w+)*")
UNKNOWN_ID = 1


def read_rows(path: str) -> tuple[list[str], list[str]]:
    rows = [json.loads(line) for line in Path(path).read_text().splitlines()]
    return [row["text"] for row in rows], [row["label"] for row in rows]


def evaluate_tfidf(train_path: str, test_path: str, variant: str) -> None:
    """Use scikit-learn's defaults; or unigrams and bigrams, with C chosen by three-fold cross-validation."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    if variant == "tuned":
        vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+")
        estimator = GridSearchCV(LogisticRegression(max_iter=300), {"C": [1, 10, 100]}, cv=3)
    else:
        vectorizer = TfidfVectorizer()
        estimator = LogisticRegression()
    print(make_pipeline(vectorizer, estimator).fit(*read_rows(train_path)).score(*read_rows(test_path)))


def evaluate_cnn(train_path: str, test_path: str, settings_json: str) -> None:
    """Train Kim's CNN with a jaxnets model's config and settings."""
    import torch
    from batching import pad_rows, train_model
    from torch import nn
    from torch.nn.functional import cross_entropy

    settings = json.loads(settings_json)
    texts, labels = read_rows(train_path)
    words = dict.fromkeys(word for text in texts for word in WORD.findall(text.lower()))
    word_ids = {word: word_id for word_id, word in enumerate(words, UNKNOWN_ID + 1)}
    class_ids = {label: class_id for class_id, label in enumerate(sorted(set(labels)))}

    def encode_rows(texts: list[str], labels: list[str]) -> list:
        return [
            (
                [word_ids.get(word, UNKNOWN_ID) for word in WORD.findall(text.lower())] or [UNKNOWN_ID],
                [class_ids[label]],
            )
            for text, label in zip(texts, labels, strict=True)
        ]

    (filter_count,) = settings["hidden"]
    embedding = nn.Embedding(len(word_ids) + 2, settings["dim"], padding_idx=0)
    embedding.weight.data *= 0.05
    dropout = nn.Dropout(settings["dropout"])
    convolutions = nn.ModuleList(
        nn.Conv1d(settings["dim"], filter_count, width, padding=width // 2) for width in settings["widths"]
    )
    head = nn.Linear(filter_count * len(convolutions), len(class_ids))

    def compute_logits(ids: torch.Tensor) -> torch.Tensor:
        x = dropout(embedding(ids.clamp(0))).mT
        return head(dropout(torch.cat([convolve(x).amax(-1) for convolve in convolutions], -1).relu()))

    rows = encode_rows(texts, labels)
    rows = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
    validation_count = len(rows) // 10
    train_model(
        nn.ModuleList([embedding, dropout, convolutions, head]),
        lambda ids, targets: cross_entropy(compute_logits(ids), targets[:, 0]),
        rows[validation_count:],
        rows[:validation_count],
        settings,
        settings["precision"],
    )
    test_ids, test_targets = pad_rows(encode_rows(*read_rows(test_path)))
    with torch.inference_mode():
        print((compute_logits(test_ids).argmax(1) == test_targets[:, 0]).float().mean().item())


if __name__ == "__main__":
    {"tfidf": evaluate_tfidf, "cnn": evaluate_cnn}[sys.argv[1]](*sys.argv[2:])
