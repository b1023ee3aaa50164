"""Encoder-decoders that turn one text into another: `train` or `load` one, then `predict`."""

lazy from jaxnets.seq2seq.model import Alignment, Output, Seq2Seq, load
lazy from jaxnets.seq2seq.trainer import train

__all__ = ["Alignment", "Output", "Seq2Seq", "load", "train"]
