"""Recurrent language models of words or characters: `train` or `load` one, then score, sample and complete text."""

lazy from jaxnets.language.completion import Completion
lazy from jaxnets.language.model import LanguageModel, load
lazy from jaxnets.language.scoring import Score
lazy from jaxnets.language.trainer import train

__all__ = ["Completion", "LanguageModel", "Score", "load", "train"]
