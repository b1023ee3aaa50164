"""Embed each line of a file with all-MiniLM-L6-v2: `encoder_peer.py sentence-transformers|onnxruntime TEXTS OUTPUT`."""

import sys
from pathlib import Path

import numpy as np

BATCH_SIZE = 32  # sentence-transformers' default
MAX_LENGTH = 256


def embed_with_sentence_transformers(texts: list[str]) -> np.ndarray:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", local_files_only=True)
    return model.encode(texts, batch_size=BATCH_SIZE)


def embed_with_onnxruntime(texts: list[str]) -> np.ndarray:
    """Run the float32 export in batches of similar length, as sentence-transformers does."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model_path, tokenizer_path = (
        hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in ("onnx/model.onnx", "tokenizer.json")
    )
    session = onnxruntime.InferenceSession(model_path)
    tokenizer = Tokenizer.from_file(tokenizer_path)
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_LENGTH)
    rows = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    order = np.argsort([len(row) for row in rows])
    embeddings = np.empty((len(texts), 384), np.float32)
    for start in range(0, len(order), BATCH_SIZE):
        indices = order[start : start + BATCH_SIZE]
        width = len(rows[indices[-1]])
        ids = np.array([rows[index] + [0] * (width - len(rows[index])) for index in indices])
        mask = np.minimum(ids, 1)
        states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})[0]
        embeddings[indices] = np.einsum("bt,bth->bh", mask.astype(np.float32), states)
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


if __name__ == "__main__":
    tool, text_path, output_path = sys.argv[1:]
    embed = embed_with_onnxruntime if tool == "onnxruntime" else embed_with_sentence_transformers
    np.save(output_path, embed(Path(text_path).read_text().splitlines()))
