"""Create the tiny random checkpoints in this directory, and record sentence-transformers' outputs.

Run it in an environment with sentence-transformers. `expected.json` names the release that it was recorded with.
"""

import json
import shutil
import string
import tempfile
from pathlib import Path

import sentence_transformers
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, StaticEmbedding, Transformer
from tokenizers import Tokenizer

DIRECTORY = Path(__file__).parent
TEXTS = [
    "red fish swim",
    "",
    "Blue birds sing!",
    "Größe naïve 日本語 🙂",
    "  the [SEP] sky\tis blue\n",
    "red fish swim and blue birds sing in the sky. " * 60,
]
PAIRS = [("red fish", text) for text in TEXTS] + [(TEXTS[-1], "blue sky")]
WORDS = "red blue fish birds swim sing sky the and in is query passage ! . :"
PUBLISHED_BI_ENCODERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
RECORDED_DIM_COUNT = 24


def make_tokenizer(directory):
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokens = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split(), *letters]
    tokenizer = transformers.BertTokenizer({token: id for id, token in enumerate(tokens)}, model_max_length=24)
    tokenizer.save_pretrained(directory)
    return tokenizer


def save_transformer(directory, model_type, *, has_head=False):
    """Save a transformer whose weights are large enough for every tensor to affect the outputs."""
    sizes = {"vocab_size": len(make_tokenizer(directory)), "max_position_embeddings": 26, "pad_token_id": 1}
    sizes |= {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "num_labels": 1}
    sizes["hidden_dim" if model_type == "distilbert" else "intermediate_size"] = 24
    config = transformers.AutoConfig.for_model(model_type, **sizes)
    model_class = transformers.AutoModelForSequenceClassification if has_head else transformers.AutoModel
    model = model_class.from_config(config)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(directory)


def save_bi_encoder(name, model_type, pooling, *, normalize=False, prompts=None):
    with tempfile.TemporaryDirectory() as directory:
        save_transformer(directory, model_type)
        modules = [Transformer(directory), Pooling(16, pooling), *([Normalize()] if normalize else [])]
        SentenceTransformer(modules=modules, prompts=prompts).save(str(DIRECTORY / name), create_model_card=False)


def save_static():
    directory = DIRECTORY / "static"
    save_file({"embeddings": torch.randn(len(make_tokenizer(directory)), 16)}, directory / "model.safetensors")
    (directory / "config.json").write_text(json.dumps({"model_type": "model2vec", "normalize": True}))


def load_static(tokenizer_path, weights_path):
    module = StaticEmbedding(Tokenizer.from_file(str(tokenizer_path)), load_file(weights_path)["embeddings"])
    return SentenceTransformer(modules=[module, Normalize()])


def to_lists(array):
    return array.astype(float).round(6)[..., :RECORDED_DIM_COUNT].tolist()


def main():
    torch.manual_seed(0)
    for path in DIRECTORY.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
    save_bi_encoder("bi_encoder", "bert", "mean", normalize=True, prompts={"query": "query: ", "document": "passage: "})
    save_bi_encoder("roberta", "xlm-roberta", "cls")
    save_bi_encoder("distilbert", "distilbert", "max")
    save_transformer(DIRECTORY / "cross_encoder", "bert", has_head=True)
    save_transformer(DIRECTORY / "roberta_cross_encoder", "roberta", has_head=True)
    save_static()

    models = {name: SentenceTransformer(str(DIRECTORY / name)) for name in ("bi_encoder", "roberta", "distilbert")}
    models |= {name: SentenceTransformer(name) for name in PUBLISHED_BI_ENCODERS}
    file_names = ("tokenizer.json", "model.safetensors")
    models["static"] = load_static(*(DIRECTORY / "static" / name for name in file_names))
    potion = "minishlab/potion-base-8M"
    models[potion] = load_static(*(hf_hub_download(potion, name) for name in file_names))
    cross_encoders = {name: CrossEncoder(str(DIRECTORY / name)) for name in ("cross_encoder", "roberta_cross_encoder")}
    cross_encoders["cross-encoder/ms-marco-MiniLM-L6-v2"] = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")
    expected = {
        "sentence_transformers": sentence_transformers.__version__,
        "texts": TEXTS,
        "pairs": PAIRS,
        "embeddings": {name: to_lists(model.encode(TEXTS)) for name, model in models.items()},
        "query_embeddings": to_lists(models["bi_encoder"].encode_query(TEXTS)),
        "scores": {name: to_lists(model.predict(PAIRS)) for name, model in cross_encoders.items()},
    }
    (DIRECTORY / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
