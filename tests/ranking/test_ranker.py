import json
import runpy
import signal
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rax
from contract import check_trained_model

from jaxnets import InputError, InputWarning, clicks, ranking

SLIDES_DIRECTORY = Path(__file__).parents[2] / "experiments" / "slides"
LINEAR = "--model linear --epochs 30"


def make_arrays(row_count=300, seed=0):
    """The first of three features decides the label."""
    features = np.random.default_rng(seed).normal(size=(row_count, 3))
    return features, (features[:, 0] > 0.5).astype(int), np.arange(row_count) // 10


def write_svmlight(path, arrays, first_index):
    lines = (
        f"{label} qid:{query} " + " ".join(f"{index}:{value}" for index, value in enumerate(row, first_index))
        for row, label, query in zip(*arrays, strict=True)
    )
    Path(path).write_text("\n".join(lines))


@pytest.fixture(scope="module")
def linear_ranker():
    return ranking.train(make_arrays(), model="linear", epochs=30)


@pytest.mark.usefixtures("xla_optimizations")
def test_an_ensemble_learns_what_no_linear_scorer_can(run_cli):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1500, 3))
    queries = rng.integers(150, size=1500)
    labels = (np.abs(features[:, 0]) > 1).astype(int)
    lines = [
        f"{label} qid:{query} 1:{row[0]} 2:{row[1]} 3:{row[2]} # d{index}\n"
        for index, (label, query, row) in enumerate(zip(labels, queries, features, strict=True))
    ]
    Path("f").write_text("".join(lines) + "1 qid:alone 1:2 # d\n")
    assert json.loads(run_cli("rank train f -o m --ensemble 2 --learning-rate 0.03 --json").out)["nDCG@10"] > 0.8
    metrics = json.loads(run_cli("rank evaluate m f --answerable --json").out)
    assert metrics["nDCG@10"] > 0.98
    assert "linear gain" in metrics["convention"]

    ranker = ranking.load("m")
    scores = np.array(run_cli("rank predict m f").out.split(), np.float32)
    np.testing.assert_allclose(ranker.predict(features), scores[:-1], atol=1e-4)
    assert not np.allclose(*ranker.params[0].W)
    run_cli("rank predict m f --run run")
    assert Path("run").read_text().splitlines()[-1].startswith("alone Q0 d 1")
    Path("fewer").write_text("1:2 9:1\n")
    with pytest.warns(InputWarning, match="never saw"):
        assert ranker.predict("fewer") == pytest.approx(scores[-1:], abs=1e-4)
    with pytest.raises(InputError, match="no query has documents with different labels"):
        ranking.train((features, 0 * labels, queries))


def test_apply_includes_scaling_and_supports_transformations(linear_ranker):
    features = np.array([[1e6, -2, np.nan], [0, 0.5, 1]], np.float32)
    median, spread, mean, scale = linear_ranker.scaler
    scaled = np.nan_to_num((np.arcsinh((features - median) / spread) - mean) * scale).clip(-10, 10)
    (layer,) = jax.device_get(linear_ranker.params)
    expected = scaled @ layer.W[0, :, 0] + layer.b[0, 0]
    np.testing.assert_allclose(check_trained_model(linear_ranker, features), expected, rtol=1e-4)
    np.testing.assert_allclose(linear_ranker.predict(features), expected, rtol=1e-4)


@pytest.mark.parametrize("first_index", [0, 1])
def test_svmlight_files_and_arrays_number_their_features_alike(linear_ranker, first_index):
    arrays = make_arrays()
    write_svmlight("f", arrays, first_index)
    expected = linear_ranker.predict(arrays[0])
    np.testing.assert_allclose(linear_ranker.predict("f"), expected, atol=1e-5)
    np.testing.assert_allclose(ranking.train("f", model="linear", epochs=30).predict(arrays[0]), expected, atol=1e-4)


def test_exponential_gain_changes_only_ndcg(run_cli):
    Path("train").write_text("2 qid:1 1:2.1\n0 qid:1 1:0.1\n2 qid:2 1:2.2\n0 qid:2 1:0.2\n")
    run_cli(f"rank train train -o m {LINEAR}")
    for labels, measure, expected in [
        ((20, 30), "nDCG@10", 0.6315),
        ((2, 0), "ERR@10", 0.1875),
        ((3, 0), "ERR@10", 0.4375),
    ]:
        Path("test").write_text(f"{labels[0]} qid:1 1:2\n{labels[1]} qid:1 1:0\n")
        metrics = json.loads(run_cli(f"rank evaluate m test --gain exponential -m {measure} --json").out)
        assert metrics[measure] == pytest.approx(expected, abs=1e-4)


def test_an_ambiguous_label_column_needs_its_option(run_cli):
    Path("t.csv").write_text("query,document,target,score,length\nq,a,1,2.5,10\nq,b,0,3.5,20\n")
    assert "'score', 'target'; to choose one, set --label" in run_cli("rank train t.csv -o m", status=1).err
    run_cli(f"rank train t.csv -o m --label target {LINEAR}")
    assert ranking.load("m").columns == ["score", "length"]
    assert json.loads(run_cli("rank evaluate m t.csv --json").out)["MRR"] == 1


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("r.jsonl", '{"query":"q","label":1,"a":1}\n{"query":"q","label":0,"a":2,"b":5}\n', ["a", "b"]),
        (
            "r.csv",
            "query,document,label,bm25,length\ntv,a,1,2,3\n16:9 monitor,a,1,2,3\ntv,b,0,1,3\n",
            ["bm25", "length"],
        ),
    ],
    ids=["late JSON key", "colon in a query"],
)
def test_every_feature_column_is_read(run_cli, name, text, expected):
    Path(name).write_text(text)
    run_cli(f"rank train {name} -o m {LINEAR}")
    assert ranking.load("m").columns == expected
    prediction = run_cli(f"rank predict m {name}")
    assert (len(prediction.out.split()), prediction.err) == (text.count("\n") - name.count("csv"), "")


def test_a_pointwise_ranker_starts_at_the_base_rate_and_its_bias_does_not_decay():
    data = (np.arange(20.0)[:, None], [1] + [0] * 19, [1] * 20)
    ranker = ranking.train(data, loss="pointwise", model="linear", epochs=20, learning_rate=1e-6, weight_decay=9e5)
    (layer,) = ranker.params
    assert abs(layer.W.item()) < 1e-4
    assert layer.b.item() == pytest.approx(np.log(1 / 19), abs=1e-3)


@dataclass(frozen=True)
class DistanceConfig:
    feature_count: int


def init_center(key, config):
    return {"center": jnp.zeros(config.feature_count)}


def apply_distance(params, inputs, *, config, mask=None, key=None):
    return -jnp.sum((inputs - params["center"][None, None, :]) ** 2, axis=-1)


def compute_softmax_loss(params, inputs, targets, *, config, mask=None, key=None):
    scores = apply_distance(params, inputs, config=config)
    return -jnp.where(mask, targets * jax.nn.log_softmax(scores, where=mask), 0).sum(axis=-1)


@pytest.mark.parametrize("loss", [None, rax.pairwise_hinge_loss], ids=["own loss", "hinge loss"])
def test_a_users_architecture_is_trained_and_stored(loss):
    architecture = SimpleNamespace(
        Config=DistanceConfig, init=init_center, apply=apply_distance, loss=compute_softmax_loss
    )
    arrays = make_arrays()
    ranker = ranking.train(arrays, model=architecture, loss=loss, learning_rate=0.1, epochs=30, output="m")
    assert ranker.params["center"][0] > 1
    with pytest.raises(InputError, match="not built in"):
        ranking.load("m")
    assert ranking.load("m", architecture).predict(arrays[0]).tolist() == ranker.predict(arrays[0]).tolist()


def test_a_loss_function_replaces_the_built_in_loss():
    def compute_reversed_loss(scores, labels, *, where):
        return rax.pairwise_hinge_loss(-scores, labels, where=where)

    ranker = ranking.train(make_arrays(), model="linear", loss=compute_reversed_loss, epochs=30)
    assert ranker.predict([[2, 0, 0], [-2, 0, 0]]).argmax() == 1
    assert ranker.settings["loss"] == "custom:compute_reversed_loss"


def test_resuming_is_exact():
    arrays = make_arrays()
    options = {"valid": make_arrays(50, seed=1), "hidden": 4, "ensemble": 2, "epochs": 4, "patience": 4}
    expected = ranking.train(arrays, **options)

    def interrupt_training(report):
        if report.epoch > 1.1:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        ranking.train(arrays, output="m", callback=interrupt_training, **options)
    with pytest.raises(InputError, match="the training data has changed"):
        ranking.train((2 * arrays[0] ** 3, *arrays[1:]), output="m", resume=True, **options)
    epochs = []
    resumed = ranking.train(
        arrays, output="m", resume=True, callback=lambda report: epochs.append(report.epoch), **options
    )
    assert epochs[0] > 2
    assert resumed.history == expected.history
    jax.tree.map(np.testing.assert_array_equal, resumed.params, expected.params)


CLICK_ROWS = [
    {"query": "q", "document": name, "quality": index} for index, name in enumerate(["worse", "better", "unshown"])
]


def sample_biased_log(swap_interval):
    """The logging policy mostly shows the worse document first, where it gets more clicks than the better one."""
    rng = np.random.default_rng(0)
    attraction = {"worse": 0.5, "better": 0.9}
    rows = []
    for page in range(1, 3000):
        names = ["worse", "better"] if page % swap_interval else ["better", "worse"]
        rows += [
            {
                "session": page,
                "query": "Q",
                "document": name,
                "rank": rank,
                "click": rng.random() < attraction[name] / 4**rank,
            }
            for rank, name in enumerate(names)
        ]
    return clicks.read_log(rows)


@pytest.mark.parametrize(
    ("swap_interval", "options", "expected"),
    [
        (10, {}, "better"),
        (10, {"propensities": "none"}, "worse"),
        (10, {"click_model": "pbm"}, "better"),
        (10_000, {"propensities": np.array([1, 0.25])}, "better"),
        (10_000, {"propensities": "1,0.25"}, "better"),
    ],
)
def test_position_bias_is_corrected(swap_interval, options, expected):
    log = sample_biased_log(swap_interval)
    with pytest.warns(InputWarning, match="1 rows that the log never shows, and 0 pairs"):
        ranker = ranking.train(CLICK_ROWS, clicks=log, model="linear", epochs=30, **options)
    assert next(iter(ranker.run(CLICK_ROWS[:2])["q"])) == expected


def test_propensities_can_come_from_a_stored_click_model():
    log = sample_biased_log(10)
    clicks.train(log, model="pbm", epochs=20, output="pbm")
    ranker = ranking.train(CLICK_ROWS[:2], clicks=log, propensities="pbm", model="linear", epochs=30)
    assert ranker.predict([[0], [1]]).argmax() == 1


def test_a_fixed_ranking_gives_the_ranker_of_raw_clicks():
    options = {"clicks": sample_biased_log(10_000), "model": "linear", "epochs": 30}
    with pytest.warns(InputWarning, match="identify the position bias at rank 2"):
        ranker = ranking.train(CLICK_ROWS[:2], **options)
    expected = ranking.train(CLICK_ROWS[:2], propensities="none", **options)
    jax.tree.map(np.testing.assert_array_equal, ranker.params, expected.params)


@pytest.mark.parametrize("click_model", ["ubm", "dbn", "neural"])
def test_two_towers_score_pairs_that_were_never_shown(run_cli, click_model):
    """The log shows qualities 0 to 3, and one document that has no features."""
    rows = [f"{query},d{quality},{quality}\n" for query in "ab" for quality in range(4)]
    Path("rows.csv").write_text("query,document,quality\n" + "".join(rows))
    run = {query: {f"d{quality}": -quality for quality in [0, 1, 2, 3, -1]} for query in "ab"}
    qrels = {query: {f"d{quality}": quality for quality in range(4)} for query in "ab"}
    clicks.simulate(run, qrels, pages=256, randomization=1).save("log")
    result = run_cli(f"rank train rows.csv --clicks log --click-model {click_model} -o m --model linear --epochs 5")
    assert "2 pairs in the log that have no features" in result.err
    Path("new.csv").write_text("quality\n2.5\n9\n0.5\n")
    assert np.array(run_cli("rank predict m new.csv").out.split(), float).argsort().tolist() == [2, 0, 1]


def test_search_reranks_with_a_two_tower_model(run_cli):
    """Users prefer the long document, which the first stage ranks last."""
    texts = {
        "short": "tea",
        "medium": "tea with milk",
        "long": "tea with milk and sugar in a large blue cup",
        "other": "kite",
    }
    Path("documents.jsonl").write_text(
        "".join(json.dumps({"id": id, "text": text}) + "\n" for id, text in texts.items())
    )
    Path("queries.tsv").write_text("id\ttext\n1\ttea\n")
    Path("qrels").write_text("1 0 long 1\n")
    run_cli("search index documents.jsonl -o index --dim 4 --epochs 1")
    run_cli("search run index queries.tsv -o run")
    run_cli("search features index queries.tsv -o features")
    run_cli("clicks simulate --run run --qrels qrels --randomization 1 --pages 256 -o log")
    run_cli("rank train features --clicks log --click-model pbm --model linear --epochs 5 -o towers")
    assert json.loads(run_cli("search query index tea --json").out)[0]["id"] != "long"
    assert json.loads(run_cli("search query index tea --reranker towers --keep 0 --json").out)[0]["id"] == "long"


def test_the_click_ranker_slide():
    ndcgs = runpy.run_path(str(SLIDES_DIRECTORY / "click_ranker.py"))["main"](query_count=30, model="linear")
    assert min(ndcgs["weighted clicks"], ndcgs["two towers"]) > ndcgs["raw clicks"] + 0.03
    assert Path("build/click_ranker.png").stat().st_size


def test_the_ranking_losses_slide():
    main = runpy.run_path(str(SLIDES_DIRECTORY / "ranking_losses.py"))["main"]
    ndcgs = main(query_count=200, epochs=10, losses=["lambdarank"])
    assert ndcgs["lambdarank"] > 0.5
    assert Path("build/ranking_losses.png").stat().st_size
