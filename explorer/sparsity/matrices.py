"""SciPy's older classes, such as csr_matrix, are matrices and not arrays.

    a * b, a ** 2       are matrix products
    a.sum(axis=1)       is a column of shape (n, 1), so it broadcasts the other way

A graph always has the array meaning. So we follow a matrix argument through the graph, as SciPy
would, and refuse it at the first op where the two meanings part.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from explorer.errors import UnsupportedError
from explorer.graph.ir import Graph, Node
from explorer.structured.ir import Role
from explorer.structured.queries import is_reduction
from explorer.structured.regions import regions

PRODUCTS = ("matmul", "dot")


def require_array_meaning(graph: Graph, inputs: Sequence[Any]) -> None:
    given = zip(graph.signature.inputs, map(type, inputs), strict=False)
    if names := tuple([x.name for x, kind in given if x.format and _is_matrix_class(kind)]):
        _follow(graph, names)


@lru_cache(maxsize=64)
def _is_matrix_class(kind: type) -> bool:
    """Whether the class is a SciPy sparse matrix. This avoids importing SciPy, which is slow."""
    return any(base.__name__ == "spmatrix" for base in kind.__mro__)


@lru_cache(maxsize=64)
def _follow(graph: Graph, arguments: tuple[str, ...]) -> None:
    follower, known = Follower(graph, arguments), 0
    while len(follower.matrices) > known:  # A loop may carry a matrix back to its own top.
        known = len(follower.matrices)
        for node in graph.nodes:
            follower.visit(node)
        for loop in regions(graph.body):
            for carried, following in loop.carried.items():
                if following in follower.matrices:
                    follower.matrices[carried] = follower.matrices[following]


class Follower:
    def __init__(self, graph: Graph, arguments: Sequence[str]) -> None:
        self.tensors = graph.tensors
        self.matrices = {name: name for name in arguments}
        """The values that SciPy makes matrices, sparse or dense, and the argument behind each."""
        self.sparse = {tensor.name for tensor in graph.signature.inputs if tensor.format}
        self.columns: set[str] = set()
        """The values that have shape (n, 1) in SciPy, but (n,) in the graph."""
        made_at = {node.name: node.origin.span for node in graph.nodes}
        self.inner_steps = {
            name
            for node in graph.nodes
            for name in node.operands
            if name in made_at and made_at[name] == node.origin.span
        }
        """Values that are only part of one call, as the squares in np.var are."""

    def visit(self, node: Node) -> None:
        arrays = [name for name in node.operands if self.tensors[name].shape]
        is_sparse = bool(arrays) and self.sparse.issuperset(arrays)
        if is_sparse and (node.kind in PRODUCTS or not any(map(is_reduction, node.nests))):
            self.sparse.add(node.name)
        matrices = [name for name in arrays if name in self.matrices]
        if not matrices or (is_sparse and arrays[0] not in matrices):  # The left one decides.
            return
        argument = self.matrices[matrices[0]]
        if node.name not in self.inner_steps and self.is_matrix_product(node):
            self.refuse(node, argument, "* and ** are matrix products", "Write @ for that product")
        columns = self.columns.intersection(arrays)
        if columns and len(columns) < len(arrays) and node.kind not in PRODUCTS:
            how = "one value for each row is a column, which broadcasts along the rows"
            self.refuse(node, argument, how, "Make it a column with .reshape(-1, 1)")

        gives_an_array = node.kind == "diagonal" or (
            node.kind in PRODUCTS and not is_sparse and self.sparse.issuperset(matrices)
        )
        if node.result.shape and not gives_an_array:
            self.matrices[node.name] = argument
            if len(node.result.shape) == 1 and (columns or self.keeps_rows(node, matrices[0])):
                self.columns.add(node.name)

    def is_matrix_product(self, node: Node) -> bool:
        names = [getattr(argument, "name", None) for argument in node.arguments]
        if node.kind == "multiply":
            return all(name and self.tensors[name].shape for name in names)
        is_power = node.kind == "square" or (node.kind == "power" and node.arguments[1] != 1)
        return is_power and names[0] in self.matrices

    def keeps_rows(self, node: Node, matrix: str) -> bool:
        """Whether the result's one axis is the first of the matrix's two."""
        nest = node.nests[-1]
        outputs = [loop.symbol for loop in nest.loops if loop.role is Role.OUTPUT]
        cells = (read.subscripts for read in nest.reads if read.tensor == matrix)
        return any([s.has(*outputs) for s in cell] == [True, False] for cell in cells)

    def refuse(self, node: Node, argument: str, how: str, remedy: str) -> None:
        raise UnsupportedError(
            f"The argument {argument} is a SciPy matrix and not an array, and for those {how}.",
            f"{remedy}, or pass scipy.sparse.csr_array({argument}) for the array meaning.",
            node.origin,
        )
