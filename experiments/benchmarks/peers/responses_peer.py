"""Response selection by TF-IDF. Usage: responses_peer.py TRAINING_DIALOGUES JOB"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

TURN_COUNTS = (1, 2, 4, 8)


def score_choices(train_path: str, job_path: str) -> None:
    """Print the cosines of each context with its ten choices, for several context lengths."""
    with gzip.open(train_path, "rt") as file:
        vectorizer = TfidfVectorizer(sublinear_tf=True).fit(turn for line in file for turn in json.loads(line)["turns"])
    job = json.loads(Path(job_path).read_text())
    turn_vectors = vectorizer.transform(job["turns"])
    scores_by_turn_count = {}
    for turn_count in TURN_COUNTS:
        contexts = vectorizer.transform(" ".join(turns[-turn_count:]) for turns in job["contexts"])
        columns = [contexts.multiply(turn_vectors[indices]).sum(axis=1) for indices in np.transpose(job["choices"])]
        scores_by_turn_count[turn_count] = np.hstack(columns).tolist()
    print(json.dumps(scores_by_turn_count))


if __name__ == "__main__":
    score_choices(*sys.argv[1:])
