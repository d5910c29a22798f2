"""A base for the many small kinds of value of which one run makes only a few."""

import sys
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

if sys.version_info >= (3, 11):
    from typing import dataclass_transform
else:
    from typing_extensions import dataclass_transform

_DECLARING = Lock()


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value:
    """A subclass becomes a frozen dataclass on first use, since each costs a millisecond of start-up."""

    def __new__(cls, *_: Any, **__: Any) -> Any:
        with _DECLARING:
            if "__dataclass_fields__" not in vars(cls):
                dataclass(cls, frozen=True)
        return super().__new__(cls)
