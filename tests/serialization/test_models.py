from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import pytest

from jaxnets import InputError
from jaxnets.outputs import DEFAULT_MODE
from jaxnets.serialization import Contents, StoredModel, load, write_file


class Level(StrEnum):
    WORD = "word"


class Scaler(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray | None = None


@dataclass(frozen=True)
class Lexicon:
    words: np.ndarray
    level: Level
    sizes: tuple[int, ...] = ()


type Features = Scaler | Lexicon


@dataclass(frozen=True)
class Toy(StoredModel):
    KIND: ClassVar[str] = "toy"
    features: Features
    extras: Sequence[Features] = ()
    by_name: Mapping[str, Scaler] = field(default_factory=dict)
    optional: Scaler | None = None
    history: Mapping[str, list[float]] = field(default_factory=dict)
    file_mode: int = DEFAULT_MODE


def test_nested_records_are_restored_from_their_annotations():
    lexicon = Lexicon(np.array(["a", "b"], object), Level.WORD, (1, 2))
    scaler = Scaler(np.arange(2.0))
    Toy(lexicon, [scaler, lexicon], {"x": scaler}, history={"loss": [np.float32(0.5)]}).save("m")
    actual = load("m", Toy)
    assert actual.features.words.tolist() == ["a", "b"]
    assert actual.features.level is Level.WORD
    assert actual.features.sizes == (1, 2)
    assert [type(extra) for extra in actual.extras] == [Scaler, Lexicon]
    assert actual.by_name["x"].mean.tolist() == [0, 1]
    assert actual.by_name["x"].scale is None
    assert actual.optional is None
    assert actual.history == {"loss": [0.5]}


def test_a_missing_field_gets_its_default_or_is_reported_as_damage():
    write_file("m", Contents("toy", {}, {"features/mean": np.ones(1)}))
    assert load("m", Toy).extras == ()
    write_file("m", Contents("toy", {}, {"features/scale": np.ones(1)}))
    with pytest.raises(InputError, match="damaged"):
        load("m", Toy)


def test_a_private_model_stays_private_when_saved_again():
    Toy(Scaler(np.ones(1)), file_mode=0o600).save("m")
    load("m", Toy).save("copy")
    assert Path("m").stat().st_mode & 0o777 == Path("copy").stat().st_mode & 0o777 == 0o600
