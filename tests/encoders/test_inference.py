import json
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxnets import encoders
from jaxnets.encoders import inference
from jaxnets.encoders.packing import plan_batches
from jaxnets.errors import InputError, InputWarning


def make_texts(count):
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(["red", "blue", "fish", "sky", "sing"], rng.integers(23))) for _ in range(count)]


@pytest.mark.parametrize(("count", "max_length"), [(1, 9), (500, 30), (2000, 256), (5000, 512)])
def test_packing_uses_every_sequence_once_with_little_padding(count, max_length):
    lengths = np.random.default_rng(count).integers(2, max_length, count, endpoint=True)
    batches = list(plan_batches(lengths, hidden=384, batch_tokens=512))
    indices = np.concatenate([slots[slots >= 0] for _, slots in batches])
    assert sorted(indices) == list(range(count))
    assert all(np.where(slots >= 0, lengths[slots], 0).sum(axis=1).max() <= width for width, slots in batches)
    assert sum(width * len(slots) for width, slots in batches) <= 1.2 * lengths.sum() + 32
    assert len({(width, slots.shape) for width, slots in batches}) <= 1 + count // 2048


@pytest.mark.parametrize("name", ["bi_encoder", "roberta", "distilbert"])
def test_packed_texts_are_independent(name, checkpoints):
    model = encoders.load(checkpoints / name)
    texts = make_texts(200)
    expected = jax.jit(model.apply)(model.params, model.encode(texts))
    np.testing.assert_allclose(model.embed(texts), expected, atol=1e-5)


def test_an_interrupted_encoding_resumes(bi_encoder, monkeypatch, capsys):
    texts = make_texts(400)
    expected = bi_encoder.embed(texts)
    add_outputs = inference._PartialOutputs.add
    added_counts = []

    def add_and_interrupt(outputs, indices, values):
        add_outputs(outputs, indices, values)
        added_counts.append(len(indices))
        if len(added_counts) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(inference._PartialOutputs, "add", add_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        bi_encoder.embed(texts, checkpoint="partial")
    assert Path("partial").stat().st_mode & 0o777 == 0o600
    Path("copy").write_bytes(Path("partial").read_bytes())
    np.testing.assert_allclose(bi_encoder.embed(texts, checkpoint="partial", progress=True), expected, atol=1e-5)
    assert sum(added_counts) == len(set(texts))
    assert f"resuming after {sum(added_counts[:2])} of" in capsys.readouterr().err
    assert not Path("partial").exists()
    np.testing.assert_allclose(bi_encoder.embed(texts[::-1], checkpoint="copy"), expected[::-1], atol=1e-5)


def test_a_checkpoint_is_saved_periodically(bi_encoder, monkeypatch):
    monkeypatch.setattr(inference, "_CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(inference.Progress, "advance", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bi_encoder.embed(make_texts(400), checkpoint="partial")
    assert Path("partial").exists()


def test_a_checkpoint_replaces_no_other_file(bi_encoder):
    Path("notes").write_text("mine")
    bi_encoder.save("model")
    for path in ("notes", "model"):
        with pytest.raises(InputError, match=path):
            bi_encoder.embed(["red"], checkpoint=path)
        assert Path(path).exists()


def test_truncated_texts_are_counted(bi_encoder):
    texts = ["red " * 22, "red " * 23, "red " * 23]
    assert bi_encoder.count_tokens(texts).tolist() == [24, 25, 25]
    assert bi_encoder.count_tokens(texts, "query").tolist() == [26, 27, 27]
    with pytest.warns(InputWarning, match="2 of 3 texts were truncated to the model's limit of 24 tokens"):
        bi_encoder.embed(texts)


def test_normalization_can_be_overridden(bi_encoder, checkpoints):
    unnormalized = bi_encoder.embed(["red"], normalize=False)
    assert np.linalg.norm(unnormalized) > 2
    np.testing.assert_allclose(unnormalized / np.linalg.norm(unnormalized), bi_encoder.embed(["red"]), atol=1e-6)
    normalized = encoders.load(checkpoints / "roberta").embed(["red"], normalize=True)
    assert np.linalg.norm(normalized) == pytest.approx(1)


def test_a_bi_encoder_scores_pairs_by_cosine_with_its_prompts(bi_encoder):
    query, document = bi_encoder.embed(["query: red", "passage: blue sky"])
    assert bi_encoder.score([("red", "blue sky")]).tolist() == pytest.approx([query @ document], abs=1e-6)


def test_empty_and_invalid_inputs(bi_encoder, cross_encoder, checkpoints):
    assert bi_encoder.embed([]).shape == encoders.load(checkpoints / "static").embed([]).shape == (0, 16)
    assert cross_encoder.score([]).shape == bi_encoder.score([]).shape == (0,)
    assert np.isfinite(bi_encoder.embed(["lone \udcff surrogate"])).all()
    with pytest.raises(InputError, match="not one string"):
        bi_encoder.embed("red")
    with pytest.raises(InputError, match="item 1 of `texts` must be a string, not NoneType"):
        bi_encoder.embed(["red", None])
    with pytest.raises(InputError, match="pairs"):
        cross_encoder.score(["red", "blue"])


@pytest.mark.usefixtures("xla_optimizations")
def test_the_command_writes_a_row_for_each_line(run_cli, checkpoints, expected):
    Path("texts.txt").write_text(f"{expected['texts'][0]}\n\n{expected['texts'][-1]}\n")
    Path("texts.txt").chmod(0o600)
    captured = run_cli(f"encode {checkpoints}/bi_encoder texts.txt -o vectors.npy")
    np.testing.assert_allclose(
        np.load("vectors.npy"), np.take(expected["embeddings"]["bi_encoder"], [0, 1, -1], 0), atol=1e-4
    )
    assert "1 of 3 texts were truncated" in captured.err
    assert Path("vectors.npy").stat().st_mode & 0o777 == 0o600
    assert sorted(path.name for path in Path().iterdir()) == ["texts.txt", "vectors.npy"]


def test_the_command_keeps_ids_and_titles(run_cli, checkpoints, bi_encoder):
    Path("corpus.csv").write_text("_id,title,text\n=a,red,fish\nb,,sky\n")
    expected = bi_encoder.embed(["red fish", "sky"], prompt="document")
    for output in ("v.npz", "v.jsonl", "v.tsv"):
        assert run_cli(f"encode {checkpoints}/bi_encoder corpus.csv -o {output} --prompt document -q").err == ""
    with np.load("v.npz") as arrays:
        assert arrays["ids"].tolist() == ["=a", "b"]
        assert arrays["embeddings"].tolist() == expected.tolist()
    assert json.loads(Path("v.jsonl").read_text().splitlines()[1]) == {"id": "b", "embedding": expected[1].tolist()}
    assert Path("v.tsv").read_text().splitlines()[1].split("\t") == ["'=a", *map(str, expected[0].tolist())]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cross_encoder texts.txt -o v.npy", "is a cross-encoder"),
        ("static texts.txt -o texts.txt", "also an input"),
        ("static texts.txt -o v.parquet", "the output formats are"),
        ("static missing.txt -o v.npy", "missing.txt"),
    ],
)
def test_the_command_reports_bad_input(run_cli, checkpoints, arguments, message):
    Path("texts.txt").write_text("red\n")
    assert message in run_cli(f"encode {checkpoints}/{arguments}", status=1).err
