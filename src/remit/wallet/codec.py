"""Stored records, parsed once. They are frozen, so whoever reads the same text can share one object."""

from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from remit.wallet.plans import Record

R = TypeVar("R", bound=Record)


class Codec(Generic[R]):
    """It knows a record by its whole text, so it is never stale, and only while something else holds it."""

    def __init__(self, model: type[R]) -> None:
        self._model = model
        self._held = WeakValueDictionary[str, R]()

    def write(self, record: R) -> str:
        self._held[text := record.model_dump_json()] = record
        return text

    def read(self, text: str) -> R:
        if (record := self._held.get(text)) is None:
            record = self._held[text] = self._model.model_validate_json(text)
        return record
