"""Softmax attention along a graph's edges, with no tensor of edges x width in either pass.

Per head it is a sampled matrix product for the scores and weighted row sums for the rest. PyTorch has
both for the CPU and for CUDA, so there is no kernel of our own.
"""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

_HIDDEN = -1e30


@dataclass(frozen=True)
class Rows:
    """The pattern of a sparse matrix, as compressed rows. `entry` is each element's place in the input."""

    start: Tensor
    row: Tensor
    column: Tensor
    entry: Tensor

    @classmethod
    def of(cls, row: Tensor, column: Tensor, height: int, width: int) -> Self:
        order = torch.argsort(row.long() * width + column, stable=True)
        row, column = row[order].int(), column[order].int()
        bounds = torch.arange(height + 1, device=row.device, dtype=torch.int32)
        return cls(torch.searchsorted(row, bounds, out_int32=True), row, column, order.int())

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """left[row] . right[column] for each element."""
        values = left.new_zeros(len(self.column))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse")
            shape = (len(left), len(right))
            pattern = torch.sparse_csr_tensor(self.start, self.column, values, shape, check_invariants=False)
        dots: Tensor = torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values()
        return dots

    def sums(self, weights: Tensor, table: Tensor) -> Tensor:
        """The sum of weight * table[column] along each row."""
        return embedding_bag(
            self.column, table, self.start, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    def softmax_(self, scores: Tensor) -> Tensor:
        # The floor keeps a row whose elements are all hidden at zero.
        top = torch.segment_reduce(scores, "max", offsets=self.start, unsafe=True).clamp_(min=_HIDDEN / 2)
        scores.sub_(top.index_select(0, self.row)).exp_()
        total = torch.segment_reduce(scores, "sum", offsets=self.start, unsafe=True).clamp_(min=1)
        return scores.div_(total.index_select(0, self.row))


@dataclass(frozen=True)
class Pattern:
    """Which keys each query attends to, and the same by key for the backward pass."""

    by_query: Rows
    by_key: Rows

    @classmethod
    def of(cls, query: Tensor, key: Tensor, queries: int, keys: int) -> Self:
        rows = Rows.of(query, key, queries, keys)
        return cls(rows, Rows.of(rows.column, rows.row, keys, queries))


def attend(query: Tensor, key: Tensor, value: Tensor, pattern: Pattern, hidden: Tensor | None) -> Tensor:
    """Tensors are rows x heads x head width. `hidden` marks edges, in their input order, to leave out."""
    if not len(pattern.by_query.row):
        return torch.zeros_like(query)
    if hidden is not None:
        hidden = hidden.index_select(0, pattern.by_query.entry)
    with torch.autocast(query.device.type, enabled=False):
        attended: Tensor = _Attention.apply(query, key, value, pattern, hidden)  # type: ignore[no-untyped-call]
    return attended


def weighted_sums(weights: Tensor, value: Tensor, pattern: Pattern) -> Tensor:
    """Attention with fixed weights, which are in the order of `pattern.by_query`."""
    sums: Tensor = _WeightedSums.apply(weights, value, pattern)  # type: ignore[no-untyped-call]
    return sums


class _WeightedSums(torch.autograd.Function):
    """embedding_bag's own backward pass sorts the edges again on every call."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, value: Tensor, pattern: Pattern) -> Tensor:
        ctx.columns, ctx.weights = pattern.by_key, weights
        return pattern.by_query.sums(weights, value)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor, None]:
        return None, ctx.columns.sums(ctx.weights[ctx.columns.entry], gradients[0].contiguous()), None


def _head(tensor: Tensor, head: int) -> Tensor:
    """Contiguous, to stay in cache, and at least single precision, which the sparse products need."""
    return tensor[:, head].to(torch.promote_types(tensor.dtype, torch.float32)).contiguous()


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, pattern: Pattern, hidden: Tensor | None
    ) -> Tensor:
        rows, out, weights = pattern.by_query, torch.empty_like(query), []
        for head in range(query.shape[1]):
            scores = rows.dots(_head(query, head), _head(key, head))
            if hidden is not None:
                scores.masked_fill_(hidden, _HIDDEN)
            weights.append(rows.softmax_(scores))
            out[:, head] = rows.sums(weights[head], _head(value, head))
        ctx.pattern = pattern
        ctx.save_for_backward(query, key, value, out, *weights)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        query, key, value, out, *weights = ctx.saved_tensors
        rows, columns = ctx.pattern.by_query, ctx.pattern.by_key
        d_query, d_key, d_value = map(torch.empty_like, (query, key, value))
        for head, weight in enumerate(weights):
            d_out = _head(gradients[0], head)
            d_value[:, head] = columns.sums(weight.index_select(0, columns.entry), d_out)
            expected = (d_out * _head(out, head)).sum(1).index_select(0, rows.row)
            d_scores = rows.dots(d_out, _head(value, head)).sub_(expected).mul_(weight)
            d_query[:, head] = rows.sums(d_scores, _head(key, head))
            d_key[:, head] = columns.sums(d_scores.index_select(0, columns.entry), _head(query, head))
        return d_query, d_key, d_value, None, None
