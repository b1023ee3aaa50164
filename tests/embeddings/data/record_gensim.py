"""Record gensim's files and results for generated vectors. Run it in this directory, with gensim installed."""

import json
from pathlib import Path

import numpy as np
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import load_facebook_vectors, save_facebook_model

rng = np.random.default_rng(0)
words = [f"{stem}{ending}" for stem in "abcdefghijké" for ending in "xyz"]
matrix = (rng.normal(size=(12, 1, 6)) + rng.normal(size=(1, 3, 6)) + rng.normal(0, 0.4, (12, 3, 6))).reshape(-1, 6)
model = KeyedVectors(6)
model.add_vectors([*words, "AX", "By"], np.vstack([matrix, matrix[[0, 4]] + rng.normal(0, 0.3, (2, 6))]))
for count, word in enumerate(reversed(model.index_to_key)):
    model.set_vecattr(word, "count", count + 1)
model.save_word2vec_format("gensim.txt")
model.save_word2vec_format("gensim.bin", binary=True)

stems = [rng.choice(list("abcdefghijkéq"), 2, replace=False) for _ in range(60)]
lines = [f"{a}x {a}{ending} {b.upper()}x {b}{ending}" for ending in "yz" for a, b in stems]
Path("analogies.txt").write_text("\n".join([": to-y", *lines[:60], ": to-z", *lines[60:], ""]))
pairs = [(*rng.choice([*words, "AX", "qx"], 2, replace=False), rng.integers(10) / 2) for _ in range(50)]
Path("pairs.tsv").write_text("# made up\n" + "".join(f"{a}\t{b}\t{rating}\n" for a, b, rating in pairs))

results = {
    "similar": model.most_similar("ax"),
    "analogy": model.most_similar(["ay", "cx"], ["ax"]),
    "combination": model.most_similar(["ay", "cx", "dz"], ["ax", "by"]),
    "mean": model.get_mean_vector(["ax", "by", "unknown"]).tolist(),
}
for restrict in (20, 300_000):
    pearson, spearman, missing = model.evaluate_word_pairs("pairs.tsv", restrict_vocab=restrict)
    sections = model.evaluate_word_analogies("analogies.txt", restrict_vocab=restrict)[1]
    counts = {section["section"]: [len(section["correct"]), len(section["incorrect"])] for section in sections}
    results[restrict] = {"pairs": [float(pearson[0]), float(spearman[0]), missing], "analogies": counts}

known_words = ["walk", "walked", "Walk", "café", "東京", "😀", "a"]
unseen_words = ["walking", "WALK", "cafés", "京都", "😀x", "b", "преступление"]
sentences = rng.choice(known_words, (50, 6)).tolist()
for min_length, max_length in [(3, 6), (1, 2)]:
    name = f"fasttext-{min_length}-{max_length}.bin"
    trained = FastText(sentences, vector_size=4, bucket=97, min_n=min_length, max_n=max_length, workers=1)
    save_facebook_model(trained, name)
    vectors = load_facebook_vectors(name)
    results[name] = {word: vectors[word].tolist() for word in known_words + unseen_words}
Path("gensim.json").write_text(json.dumps(results) + "\n")
