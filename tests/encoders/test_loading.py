import shutil
from pathlib import Path

import huggingface_hub.constants
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from jaxnets import encoders
from jaxnets.errors import InputError

COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture
def offline_cache(monkeypatch):
    """An empty Hugging Face cache, without a network."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(Path("cache").absolute()))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return Path("cache")


def test_without_a_network_a_cached_model_loads_and_a_missing_one_is_named(offline_cache, checkpoints, bi_encoder):
    repository = offline_cache / "models--owner--model"
    shutil.copytree(checkpoints / "bi_encoder", repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    for source in ("owner/model", "hf://owner/model", f"owner/model@{COMMIT}"):
        model = encoders.load(source, fingerprint=bi_encoder.fingerprint)
        assert (model.name, model.revision) == ("owner/model", COMMIT)
    with pytest.raises(InputError, match="owner/other is not in the Hugging Face cache and can't be downloaded"):
        encoders.load("owner/other")


@pytest.mark.parametrize("source", ["typo", "models/typo", "./a/b", "a/b/c", Path("owner/model")])
def test_a_missing_path_is_not_looked_up_on_the_hub(source, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    Path("models").mkdir()
    with pytest.raises(InputError, match="no such file or directory"):
        encoders.load(source)


@pytest.mark.parametrize(
    ("name", "file_name", "overrides", "message"),
    [
        ("bi_encoder", "config.json", {"model_type": "t5"}, "the architecture 't5', which is not supported"),
        ("bi_encoder", "config.json", {"position_embedding_type": "relative_key"}, "'relative_key'"),
        ("bi_encoder", "config.json", {"hidden_act": "gelu_new"}, "'gelu_new'"),
        ("bi_encoder", "config.json", {"num_hidden_layers": 3}, r"no tensor encoder\.layer\.2\."),
        ("bi_encoder", "config.json", {"architectures": 1}, "malformed"),
        ("bi_encoder", "1_Pooling/config.json", {"pooling_mode": "lasttoken"}, "'lasttoken'"),
        ("bi_encoder", "1_Pooling/config.json", {"include_prompt": False}, "excludes the prompt"),
        ("cross_encoder", "config.json", {"id2label": {"0": "no", "1": "yes"}}, "2 labels"),
    ],
)
def test_an_unsupported_model_is_refused_by_name(edit_checkpoint, name, file_name, overrides, message):
    with pytest.raises(InputError, match=message):
        encoders.load(edit_checkpoint(name, file_name, **overrides))


@pytest.mark.parametrize(
    ("file_name", "contents", "message"),
    [
        ("model.safetensors", None, "no model.safetensors"),
        ("model.safetensors", "cut", "truncated or damaged"),
        ("tokenizer.json", None, "no tokenizer.json"),
        ("tokenizer.json", "{}", "tokenizer.json that can't be read"),
        ("config.json", "{", "config.json is not valid JSON"),
        ("modules.json", '[{"type": "sentence_transformers.models.Dense"}]', "the module 'Dense'"),
    ],
)
def test_a_missing_or_damaged_file_is_named(edit_checkpoint, file_name, contents, message):
    path = edit_checkpoint("bi_encoder") / file_name
    path.unlink()
    if contents is not None:
        path.write_text(contents)
    with pytest.raises(InputError, match=message):
        encoders.load("edited").embed(["red"])


def test_the_fingerprint_is_stable_and_other_weights_are_refused(edit_checkpoint, bi_encoder):
    assert bi_encoder.fingerprint == "90cd0ada2338d502"  # indexes store it, so it must not change between releases
    path = edit_checkpoint("bi_encoder") / "model.safetensors"
    tensors = load_file(path)
    save_file(tensors | {"embeddings.LayerNorm.bias": tensors["embeddings.LayerNorm.bias"] + 1e-3}, path)
    with pytest.raises(InputError, match="has changed"):
        encoders.load("edited", fingerprint=bi_encoder.fingerprint)


def test_sharded_bfloat16_weights_with_legacy_names(edit_checkpoint, bi_encoder):
    directory = edit_checkpoint("bi_encoder")
    tensors = load_file(directory / "model.safetensors")
    (directory / "model.safetensors").unlink()
    for index, (name, tensor) in enumerate(tensors.items()):
        legacy_name = "bert." + name.replace("LayerNorm.weight", "LayerNorm.gamma")
        save_file({legacy_name: tensor.astype(ml_dtypes.bfloat16)}, directory / f"model-{index}.safetensors")
    np.testing.assert_allclose(encoders.load(directory).embed(["red"]), bi_encoder.embed(["red"]), atol=0.01)


def test_e5_gets_the_prompts_of_its_model_card(edit_checkpoint, bi_encoder):
    model = encoders.load(edit_checkpoint("bi_encoder", "config_sentence_transformers.json", "e5-small-v2", prompts={}))
    assert model.embed(["red"], prompt="document").tolist() == bi_encoder.embed(["passage: red"]).tolist()
    model.export("exported")
    assert encoders.load("exported").preprocessor.prompts == {"query": "query: ", "document": "passage: "}


def test_lowercasing_that_only_sentence_transformers_specifies(edit_checkpoint, bi_encoder):
    directory = edit_checkpoint("bi_encoder", "tokenizer.json", normalizer=None)
    (directory / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    assert encoders.load(directory).embed(["RED"]).tolist() == bi_encoder.embed(["red"]).tolist()


def test_the_other_kind_of_model_is_refused(checkpoints):
    with pytest.raises(InputError, match="is a cross-encoder"):
        encoders.load_bi_encoder(checkpoints / "cross_encoder")
    with pytest.raises(InputError, match="is a bi-encoder"):
        encoders.load_cross_encoder(checkpoints / "static")


def test_export_replaces_nothing(bi_encoder):
    Path("notes").mkdir()
    Path("notes/config.json").write_text("mine")
    with pytest.raises(InputError, match="not an empty directory"):
        bi_encoder.export("notes")
    assert Path("notes/config.json").read_text() == "mine"
