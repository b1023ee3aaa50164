"""Stored models and checkpoints: one checksummed safetensors file each, never a pickle. Nothing here imports JAX."""

from jaxnets.serialization.checksums import VerifiedArray
from jaxnets.serialization.contents import Arrays, Contents, expect_array
from jaxnets.serialization.files import (
    FORMAT_VERSION,
    check_model_output,
    check_result_output,
    is_stored,
    read_file,
    read_kind,
    write_file,
)
from jaxnets.serialization.models import StoredModel, load, save

__all__ = [
    "FORMAT_VERSION",
    "Arrays",
    "Contents",
    "StoredModel",
    "VerifiedArray",
    "check_model_output",
    "check_result_output",
    "expect_array",
    "is_stored",
    "load",
    "read_file",
    "read_kind",
    "save",
    "write_file",
]
