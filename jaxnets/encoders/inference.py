"""Running a pretrained network over many texts: packed, in threads, with progress, and resumable."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from jaxnets.encoders.options import InferenceOptions
from jaxnets.encoders.packing import gather_tokens, plan_batches
from jaxnets.encoders.tokenization import TokenizedTexts
from jaxnets.errors import InputError
from jaxnets.nn.transformer import Tokens
from jaxnets.outputs import StrPath
from jaxnets.resources import map_in_threads
from jaxnets.serialization import Contents, check_model_output, read_file, read_kind, write_file
from jaxnets.training.progress import Progress

CHECKPOINT_KIND = "partial encoding"

_CPU_BATCH_TOKENS = 512  # larger batches need over 32 MB of temporaries, which glibc maps and faults in on every call
_ACCELERATOR_BATCH_TOKENS = 16384
_CHECKPOINT_INTERVAL_SECONDS = 30.0
_MIN_INTERVAL_PER_SAVE_TIME = 20  # keeps saving below 5% of the time
_OWNER_ONLY_MODE = 0o600  # embeddings reveal much of their texts


class _PartialOutputs:
    """The outputs that are computed so far, and their copy in a checkpoint file, if there is one."""

    def __init__(self, shape: tuple[int, ...], path: StrPath | None, compute_digest: Callable[[], str]) -> None:
        self.values = np.zeros(shape, np.float32)
        self.is_complete = np.zeros(shape[0], bool)
        self._path = path
        self._next_save_time = time.monotonic() + _CHECKPOINT_INTERVAL_SECONDS
        if path is None:
            return
        self._digest = compute_digest()
        check_model_output(path)
        if Path(path).exists() and Path(path).stat().st_size > 0:
            self._restore(path)

    def _restore(self, path: StrPath) -> None:
        if read_kind(path) != CHECKPOINT_KIND:
            raise InputError(f"{path} is a stored model, so it can't be the `checkpoint`; choose another path")
        with read_file(path, CHECKPOINT_KIND) as contents:
            if contents.info["digest"] == self._digest:
                self.is_complete[:] = contents.arrays["is_complete"]
                self.values[self.is_complete] = contents.arrays["values"]

    def add(self, indices: np.ndarray, values: np.ndarray) -> None:
        self.values[indices] = values
        self.is_complete[indices] = True
        if time.monotonic() >= self._next_save_time:
            self.save()

    def save(self) -> None:
        if self._path is None or not self.is_complete.any():
            return
        start_time = time.monotonic()
        arrays = {"is_complete": self.is_complete, "values": self.values[self.is_complete]}
        write_file(self._path, Contents(CHECKPOINT_KIND, {"digest": self._digest}, arrays), _OWNER_ONLY_MODE)
        end_time = time.monotonic()
        interval = max(_CHECKPOINT_INTERVAL_SECONDS, _MIN_INTERVAL_PER_SAVE_TIME * (end_time - start_time))
        self._next_save_time = end_time + interval

    def delete_checkpoint(self) -> None:
        if self._path is not None:
            Path(self._path).unlink(missing_ok=True)


def run_packed(
    apply: Callable[[Tokens], jax.Array],
    texts: TokenizedTexts,
    options: InferenceOptions,
    *,
    output_shape: tuple[int, ...],
    hidden: int,
    get_fingerprint: Callable[[], str],
) -> np.ndarray:
    """Apply a network to every sequence.

    Args:
        apply: A compiled function from packed rows to outputs of shape `[row_count, slot_count, *output_shape]`.
        texts: The sequences.
        options: Whether to show progress, and where to keep partial results.
        output_shape: The shape of one sequence's output.
        hidden: The network's hidden size.
        get_fingerprint: Identifies the network. A checkpoint of another network or other texts is not resumed.

    Returns:
        The outputs, of shape `[sequence_count, *output_shape]`.
    """
    lengths = texts.ids.lengths

    def compute_digest() -> str:
        digest = hashlib.sha256(f"{get_fingerprint()} {options.precision}".encode())
        for array in (lengths, texts.ids.values, texts.first_type_lengths):
            digest.update(np.ascontiguousarray(array))
        return digest.hexdigest()

    outputs = _PartialOutputs((len(lengths), *output_shape), options.checkpoint, compute_digest)
    pending = np.flatnonzero(~outputs.is_complete)
    batch_tokens = _CPU_BATCH_TOKENS if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH_TOKENS

    def run_batch(batch: tuple[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        width, slots = batch
        is_used = slots >= 0
        slots = np.where(is_used, pending[slots], -1)
        return slots[is_used], np.asarray(apply(gather_tokens(texts, slots, width)))[is_used]

    progress = Progress(options.progress)
    if outputs.is_complete.any():
        progress.log_info(f"resuming after {outputs.is_complete.sum():,} of {len(lengths):,} texts")
    try:
        with progress.track("encoding", "tokens", int(lengths.sum()), int(lengths[outputs.is_complete].sum())):
            for indices, values in map_in_threads(run_batch, plan_batches(lengths[pending], hidden, batch_tokens)):
                outputs.add(indices, values)
                progress.advance(int(lengths[indices].sum()))
    except KeyboardInterrupt as interrupt:
        outputs.save()
        if options.checkpoint is not None:
            interrupt.add_note("the same command resumes the encoding")
        raise
    outputs.delete_checkpoint()
    return outputs.values
