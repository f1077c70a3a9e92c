"""Batches of pairs, and nested tuples of tensors."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor


def sides(x: Tensor) -> tuple[Tensor, Tensor]:
    """(2N, ...) as the pairs' first frames and their second."""
    first, second = x.split(1) if x.shape[0] == 2 else (x[::2], x[1::2])
    return first, second


def paired(first: Tensor, second: Tensor) -> Tensor:
    if first.shape[0] == 1:
        return torch.cat([first, second])
    return torch.stack([first, second], 1).flatten(0, 1)


def twice(x: Tensor) -> Tensor:
    """One value for each pair, repeated for both of its frames."""
    return paired(x, x)


def swapped(x: Tensor) -> Tensor:
    return paired(*sides(x)[::-1])


def leaves(tree: object) -> list[Any]:
    """The leaves of nested tuples and lists, apart from None."""
    found = []
    for part in tree if isinstance(tree, (tuple, list)) else (tree,):
        if isinstance(part, (tuple, list)):
            found += leaves(part)
        elif part is not None:
            found.append(part)
    return found


def mapped[Tree](function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """The same nesting, with a function applied to the leaves of one tree or of several."""
    if not isinstance(tree, tuple | list):
        return tree if tree is None else function(tree, *others)
    parts = [mapped(function, *each) for each in zip(tree, *others, strict=True)]
    return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)


def refilled[Tree](tree: Tree, values: Iterator[Any]) -> Tree:
    return mapped(lambda _: next(values), tree)
