"""Samples as the tensors of a replay file, in either of the versions of docs/formats.md."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F

from pymcts.nn.storage.tensors import TensorFile, prefixed
from pymcts.training.samples import NO_MOVE, PARTS, PackedSamples, padded

PLAIN_BYTES = 2**22

_POLICIES = {"policies": ("moves", "shares"), "next_policies": ("next_moves", "next_shares")}
_COLUMNS = "values", "iterations", "outcomes", "moves_left", "steps"


def replay_file(samples: PackedSamples, metrics: Mapping[str, Any]) -> TensorFile:
    """Plain arrays, which any program can read, unless those would be large."""
    if samples.size * samples.unpacked_row_bytes <= PLAIN_BYTES:
        return TensorFile("replay", samples.unpacked(), metrics, version=1)
    columns, nothing = samples.columns, torch.empty(samples.size, 0)
    tensors = {name: columns.get(name, nothing) for name in _COLUMNS}
    parts = {name: columns[name] for name in PARTS} | {"widths": torch.from_numpy(samples.widths)}
    tensors |= prefixed("observations", parts)
    for name, keys in _POLICIES.items():
        moves, shares = (columns.get(key, nothing) for key in keys)
        is_listed = moves != NO_MOVE
        entries = {
            "starts": F.pad(is_listed.sum(1).cumsum(0), (1, 0)),
            "columns": moves.masked_select(is_listed).to(torch.int16),
            "values": shares.masked_select(is_listed),
            "width": torch.tensor(samples.actions if keys[0] in columns else 0),
        }
        tensors |= prefixed(name, entries)
    return TensorFile("replay", tensors, metrics, version=2)


def replay_samples(file: TensorFile) -> PackedSamples:
    if file.version == 1:
        return PackedSamples.of(dict(file.tensors))
    parts, tensors = file.group("observations"), file.tensors
    columns = {name: tensors[name] for name in _COLUMNS if tensors[name].shape[1:] != (0,)}
    for name, keys in _POLICIES.items():
        if (entries := file.group(name))["width"]:
            tables = padded(entries["starts"].diff(), entries["columns"], entries["values"])
            columns |= zip(keys, tables, strict=True)
    widths = parts.pop("widths").numpy()
    return PackedSamples(widths, int(tensors["policies.width"]), columns | parts)
