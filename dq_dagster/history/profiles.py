"""A window's profile as bytes, and back.

The bytes are compressed. They hold a line of JSON for the columns, one for the names, and then 64-bit integers:
the rows, the number of traits, the hours, the traits of each column, and the values.
"""

import json
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from dq_dagster.model.profile import HOURS_IN_A_DAY, TRAITS, Profile

_NOT_MEASURED = -1


def pack_profiles(profiles: Iterable[Profile]) -> bytes:
    return b"".join(map(_pack, profiles))


def unpack_profiles(packed: bytes | None) -> Iterator[Profile]:
    while packed:
        stream = zlib.decompressobj()
        yield _unpack(stream.decompress(packed))
        packed = stream.unused_data


@lru_cache(maxsize=1)
def _pack(profile: Profile) -> bytes:
    """It is cached, as all the windows before a table's first row share one profile."""
    hours = np.full(HOURS_IN_A_DAY, np.nan) if profile.hours is None else profile.hours
    numbers = np.concatenate([[profile.rows, len(TRAITS)], hours, profile.counts, profile.values], axis=None)
    whole = np.where(np.isnan(numbers), _NOT_MEASURED, numbers).astype("<i8")
    lines = f"{json.dumps(profile.columns)}\n{json.dumps(profile.names)}\n".encode()
    # All the first bytes come first, then all the second ones, and so on: most are zero, and compress to nothing.
    return zlib.compress(lines + whole.view(np.uint8).reshape(-1, 8).T.tobytes(), 1)


def _unpack(text: bytes) -> Profile:
    columns_line, names_line, planes = text.split(b"\n", 2)
    columns = _decode_columns(columns_line)
    whole = np.frombuffer(planes, np.uint8).reshape(8, -1).T.copy().view("<i8").ravel()
    rows, traits = whole[:2].tolist()
    end = 2 + HOURS_IN_A_DAY + len(columns) * traits
    numbers = np.where(whole[2:end] == _NOT_MEASURED, np.nan, whole[2:end])
    counts = np.full((len(columns), len(TRAITS)), np.nan)
    counts[:, :traits] = numbers[HOURS_IN_A_DAY:].reshape(-1, traits)
    hours = None if whole[2] == _NOT_MEASURED else numbers[:HOURS_IN_A_DAY]
    return Profile(rows, columns, counts, whole[end:].reshape(3, -1).copy(), _decode_names(names_line), hours)


@lru_cache(maxsize=64)
def _decode_columns(line: bytes) -> tuple[str, ...]:
    return tuple(json.loads(line))


@lru_cache(maxsize=64)
def _decode_names(line: bytes) -> dict[str, dict[int, str]]:
    stored = json.loads(line)
    return {column: {int(code): name for code, name in names.items()} for column, names in stored.items()}
