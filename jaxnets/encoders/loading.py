"""Loading a pretrained or fine-tuned model."""

from pathlib import Path

from jaxnets import serialization
from jaxnets.encoders.checkpoint import Checkpoint, check_fingerprint, read_checkpoint
from jaxnets.encoders.families import import_params
from jaxnets.encoders.model import BiEncoder, CrossEncoder
from jaxnets.encoders.networks import bi_encoder, cross_encoder, static
from jaxnets.errors import InputError
from jaxnets.nn import Network
from jaxnets.outputs import StrPath


def build_model(checkpoint: Checkpoint) -> BiEncoder | CrossEncoder:
    """Convert a checkpoint's tensors to the parameters of its network."""
    model_class = CrossEncoder if checkpoint.has_head else BiEncoder
    architecture: Network
    if checkpoint.family is None:
        architecture = static
        config = static.Config(**checkpoint.config_fields)
        params = static.Params(checkpoint.tensors["embeddings"])  # ty: ignore[invalid-argument-type]
    else:
        architecture = cross_encoder if checkpoint.has_head else bi_encoder
        config = architecture.Config(**checkpoint.config_fields)
        shapes = model_class.get_params_template(architecture, config)
        params = import_params(checkpoint.family, checkpoint.tensors, shapes, checkpoint.name)
    return model_class(
        params=params,
        config=config,
        architecture=architecture,
        name=checkpoint.name,
        revision=checkpoint.revision,
        preprocessor=checkpoint.preprocessor,
        files=checkpoint.files,
    )


def load(
    source: StrPath, *, revision: str | None = None, fingerprint: str | None = None, progress: bool = False
) -> BiEncoder | CrossEncoder:
    """Load a pretrained model. Only safetensors and JSON files are read, and no code from the checkpoint runs.

    Args:
        source: `OWNER/NAME` or `hf://OWNER/NAME` on the Hugging Face Hub, a checkpoint directory, or a stored model.
            A cached model loads without the network.
        revision: A branch, tag or commit on the Hub.
        fingerprint: The `fingerprint` that the model must have.
        progress: Whether to show a download's progress on standard error.

    Returns:
        A `CrossEncoder` if the checkpoint has a classification head, and a `BiEncoder` otherwise.

    Raises:
        InputError: If the model is missing, damaged or unsupported, or has another fingerprint.
    """
    if Path(source).is_file():
        model = serialization.load(source, BiEncoder, CrossEncoder)
        model = model.replace(name=str(Path(source).absolute()), revision=None)
    else:
        model = build_model(read_checkpoint(source, revision, progress=progress))
    if fingerprint is not None:
        check_fingerprint(model.name, model.fingerprint, fingerprint)
    return model


def load_bi_encoder(
    source: StrPath, *, revision: str | None = None, fingerprint: str | None = None, progress: bool = False
) -> BiEncoder:
    """Load a model that embeds texts; see `load`."""
    model = load(source, revision=revision, fingerprint=fingerprint, progress=progress)
    if not isinstance(model, BiEncoder):
        raise InputError(f"{source} is a cross-encoder, which scores pairs of texts and gives no embeddings")
    return model


def load_cross_encoder(
    source: StrPath, *, revision: str | None = None, fingerprint: str | None = None, progress: bool = False
) -> CrossEncoder:
    """Load a model that scores pairs of texts together; see `load`."""
    model = load(source, revision=revision, fingerprint=fingerprint, progress=progress)
    if not isinstance(model, CrossEncoder):
        raise InputError(f"{source} is a bi-encoder, not a cross-encoder")
    return model
