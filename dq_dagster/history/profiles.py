"""A window's profiles as bytes, and back. A run reads months of them for every table, so reading is kept quick.

Each is compressed by itself. It holds a line of JSON for the columns and one for the names. Then come the rows, the
hours and the traits as doubles, and the values as 64-bit integers.
"""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache

import numpy as np

from dq_dagster.model.profile import HOURS_IN_A_DAY, NO_PROFILE, TRAITS, Profile, code_of

_TRAITS_START = 1 + HOURS_IN_A_DAY


def pack_profiles(profiles: Iterable[Profile]) -> bytes:
    return b"".join(_NOTHING if profile is NO_PROFILE else _pack(profile) for profile in profiles)


def unpack_profiles(packed: bytes | None) -> Iterator[Profile]:
    if packed == _NOTHING:
        yield NO_PROFILE
        return
    while packed:
        stream = zlib.decompressobj()
        yield _unpack(stream.decompress(packed))
        packed = stream.unused_data


def _pack(profile: Profile) -> bytes:
    hours = np.full(HOURS_IN_A_DAY, np.nan) if profile.hours is None else profile.hours
    numbers = np.concatenate([[profile.rows], hours, profile.counts], axis=None, dtype="<f8")
    names = {column: list(named.values()) for column, named in profile.names.items()}
    lines = f"{json.dumps(profile.columns)}\n{json.dumps(names, separators=(',', ':'))}\n".encode()
    return zlib.compress(lines + numbers.tobytes() + profile.values.astype("<i8").tobytes(), 1)


def _unpack(text: bytes) -> Profile:
    columns_line, names_line, arrays = text.split(b"\n", 2)
    columns = _decode_columns(columns_line)
    numbers = np.frombuffer(arrays, "<f8", _TRAITS_START + len(columns) * len(TRAITS))
    return Profile(
        rows=int(numbers[0]),
        columns=columns,
        counts=numbers[_TRAITS_START:].reshape(-1, len(TRAITS)),
        values=np.frombuffer(arrays, "<i8", offset=numbers.nbytes).reshape(3, -1),
        names=_StoredNames(names_line),
        hours=None if math.isnan(numbers[1]) else numbers[1:_TRAITS_START],
    )


@lru_cache(maxsize=64)
def _decode_columns(line: bytes) -> tuple[str, ...]:
    return tuple(json.loads(line))


class _StoredNames(Mapping[str, Mapping[int, str]]):
    """Only a finding needs names, so they are decoded when they are first asked for."""

    def __init__(self, line: bytes) -> None:
        self._line = line

    @cached_property
    def _decoded(self) -> dict[str, dict[int, str]]:
        stored = json.loads(self._line)
        return {column: {code_of(name): name for name in names} for column, names in stored.items()}

    def __getitem__(self, column: str) -> Mapping[int, str]:
        return self._decoded[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._decoded)

    def __len__(self) -> int:
        return len(self._decoded)


#: Most of a young table's look-back lies before its first row.
_NOTHING = _pack(NO_PROFILE)
