"""The supported transformer families, and the names of their tensors in Hugging Face checkpoints."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
lazy import jax

from jaxnets.errors import InputError
lazy from jaxnets.encoders.networks import cross_encoder
lazy from jaxnets.nn import transformer


class Family(NamedTuple):
    """What differs between the checkpoints of two `model_type`s.

    Attributes:
        prefix: What precedes the transformer's tensor names in a checkpoint with a head.
        modules: The module that each field of the parameters is stored as. `{}` is the index of a block.
        config_keys: The key in config.json of each field of `transformer.Config`.
        head_activation: The activation of the hidden layer of the classification head.
        positions_follow_padding: Whether positions start after the id of the padding token, as in RoBERTa.
    """

    prefix: str
    modules: Mapping[str, str]
    config_keys: Mapping[str, str]
    head_activation: str = "tanh"
    positions_follow_padding: bool = False


_EMBEDDING_MODULES = {
    "token_embeddings": "embeddings.word_embeddings",
    "position_embeddings": "embeddings.position_embeddings",
    "type_embeddings": "embeddings.token_type_embeddings",
    "embedding_norm": "embeddings.LayerNorm",
}
_BERT = Family(
    prefix="bert.",
    modules=_EMBEDDING_MODULES
    | {
        "query": "encoder.layer.{}.attention.self.query",
        "key": "encoder.layer.{}.attention.self.key",
        "value": "encoder.layer.{}.attention.self.value",
        "attention_output": "encoder.layer.{}.attention.output.dense",
        "attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
        "intermediate": "encoder.layer.{}.intermediate.dense",
        "output": "encoder.layer.{}.output.dense",
        "output_norm": "encoder.layer.{}.output.LayerNorm",
        "pooler": "pooler.dense",
        "classifier": "classifier",
    },
    config_keys={
        "vocabulary_size": "vocab_size",
        "hidden": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "intermediate": "intermediate_size",
        "max_positions": "max_position_embeddings",
        "token_types": "type_vocab_size",
        "activation": "hidden_act",
        "epsilon": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
    },
)
_ROBERTA = _BERT._replace(
    prefix="roberta.",
    modules={**_BERT.modules, "pooler": "classifier.dense", "classifier": "classifier.out_proj"},
    positions_follow_padding=True,
)
_DISTILBERT = Family(
    prefix="distilbert.",
    modules=_EMBEDDING_MODULES
    | {
        "query": "transformer.layer.{}.attention.q_lin",
        "key": "transformer.layer.{}.attention.k_lin",
        "value": "transformer.layer.{}.attention.v_lin",
        "attention_output": "transformer.layer.{}.attention.out_lin",
        "attention_norm": "transformer.layer.{}.sa_layer_norm",
        "intermediate": "transformer.layer.{}.ffn.lin1",
        "output": "transformer.layer.{}.ffn.lin2",
        "output_norm": "transformer.layer.{}.output_layer_norm",
        "pooler": "pre_classifier",
        "classifier": "classifier",
    },
    config_keys={
        "vocabulary_size": "vocab_size",
        "hidden": "dim",
        "layers": "n_layers",
        "heads": "n_heads",
        "intermediate": "hidden_dim",
        "max_positions": "max_position_embeddings",
        "activation": "activation",
        "dropout": "dropout",
    },
    head_activation="relu",
)
FAMILIES = {"bert": _BERT, "roberta": _ROBERTA, "xlm-roberta": _ROBERTA, "distilbert": _DISTILBERT}
"""By the `model_type` in config.json."""

_BASE_MODEL_MODULES = ("embeddings.", "encoder.", "transformer.", "pooler.")
_HEAD_FIELDS = ("pooler", "classifier")
_LEGACY_SUFFIXES = {"gamma": "weight", "beta": "bias"}

type Params = transformer.Params | cross_encoder.Params


def select_tensors(family: Family, tensors: Mapping[str, np.ndarray], *, has_head: bool) -> dict[str, np.ndarray]:
    """Return the tensors that the network uses, in float32, under their current names and without `family.prefix`."""
    modules = {module for field, module in family.modules.items() if has_head or field not in _HEAD_FIELDS}
    selected = {}
    for name, tensor in tensors.items():
        module, _, suffix = name.removeprefix(family.prefix).rpartition(".")
        if re.sub(r"\d+(?=\.)", "{}", module) in modules:
            selected[f"{module}.{_LEGACY_SUFFIXES.get(suffix, suffix)}"] = tensor.astype(np.float32, copy=False)
    return selected


def _get_tensor_name(family: Family, path: jax.tree_util.KeyPath) -> str:
    """Return the name of a leaf of the parameters, with `{}` for the index of a block."""
    fields = [entry.name for entry in path]
    if fields[-1] in family.modules:  # an embedding table
        return f"{family.modules[fields[-1]]}.weight"
    return f"{family.modules[fields[-2]]}.{fields[-1]}"


def import_params[Tree: Params](family: Family, tensors: Mapping[str, np.ndarray], shapes: Tree, name: str) -> Tree:
    """Build parameters with the structure and sizes of `shapes` from `select_tensors` of the model `name`."""

    def get_tensor(tensor_name: str, shape: tuple[int, ...]) -> np.ndarray:
        tensor = tensors.get(tensor_name)
        if tensor is None or tensor.shape != shape:
            raise InputError(f"{name} has no tensor {tensor_name} of shape {shape}, which its config.json requires")
        return tensor

    def import_leaf(path: jax.tree_util.KeyPath, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        tensor_name = _get_tensor_name(family, path)
        if "{}" not in tensor_name:
            return get_tensor(tensor_name, leaf.shape)
        return np.stack([get_tensor(tensor_name.format(index), leaf.shape[1:]) for index in range(leaf.shape[0])])

    return jax.tree.map_with_path(import_leaf, shapes)


def export_params(family: Family, params: Params) -> dict[str, np.ndarray]:
    """Return the tensors of a checkpoint with these parameters."""
    has_head = isinstance(params, cross_encoder.Params)
    tensors = {}
    for path, leaf in jax.tree.leaves_with_path(jax.device_get(params)):
        tensor_name = _get_tensor_name(family, path)
        if has_head and tensor_name.startswith(_BASE_MODEL_MODULES):
            tensor_name = family.prefix + tensor_name
        if "{}" in tensor_name:
            tensors |= {tensor_name.format(index): block for index, block in enumerate(leaf)}
        else:
            tensors[tensor_name] = leaf
    return tensors
