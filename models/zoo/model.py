"""What a builder hands back: a model file, its test inputs and where it came from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Case = list[Array]


class UnavailableError(Exception):
    """Something a model is built from cannot be had on this machine."""


@dataclass
class Model:
    """A model file that a builder wrote, with its test inputs and provenance."""

    path: Path
    source: str
    licence: str
    pretrained: bool
    preprocessing: str
    case: Case
    alt: Case | None = None
    stream: Case | None = None
    describe: Callable[[Case], str] | None = None
    extra: dict[str, Any] = field(default_factory=dict)


Builder = Callable[[Path], Model]
