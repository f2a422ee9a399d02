"""The base class of settings and records, and the keys derived from them."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """An immutable, validated value that refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )


def key_of(*parts: Any) -> str:
    """A stable hash of JSON values and schemas.

    Fields that are None are left out, so that a new optional field changes no existing key.
    """
    text = json.dumps(
        parts, sort_keys=True, default=lambda part: part.model_dump(mode="json", exclude_none=True)
    )
    return digest_of(text.encode())


def digest_of(content: bytes) -> str:
    """A 96-bit hash of some bytes, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()[:24]
