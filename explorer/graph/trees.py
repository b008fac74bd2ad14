"""Values inside nested tuples, lists and dicts, each found by its path.

leaves({"w": w, "layers": [a, b]})       {("w",): w, ("layers", 0): a, ("layers", 1): b}
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

Path: TypeAlias = tuple[Hashable, ...]
IsLeaf: TypeAlias = Callable[[Path, Any], bool]


def mapped(
    tree: Any,
    change: Callable[[Path, Any], Any],
    is_leaf: IsLeaf = lambda path, value: False,
    path: Path = (),
) -> Any:
    """The same nesting, with change(path, leaf) in place of each leaf."""
    if not isinstance(tree, tuple | list | dict) or is_leaf(path, tree):
        return change(path, tree)
    if isinstance(tree, dict):
        changed = tree.copy()
        for key, item in tree.items():
            changed[key] = mapped(item, change, is_leaf, (*path, key))
        return changed
    items = [mapped(item, change, is_leaf, (*path, n)) for n, item in enumerate(tree)]
    return getattr(tree, "_make", type(tree))(items)


def leaves(tree: Any, is_leaf: IsLeaf = lambda path, value: False) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    mapped(tree, found.__setitem__, is_leaf)
    return found


def skeleton(tree: Any, is_leaf: IsLeaf = lambda path, value: False) -> Any:
    """The tree with None for every leaf, so that two trees that are nested alike compare equal."""
    return mapped(tree, lambda path, leaf: None, is_leaf)


def path_text(path: Path) -> str:
    """params["layers"][0], for the path ("params", "layers", 0)."""
    return str(path[0]) + "".join(f"[{key!r}]" for key in path[1:])
