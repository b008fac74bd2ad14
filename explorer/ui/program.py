"""The program that a learner builds by clicking: inputs, then steps of `name = expression`.

A program never changes, so undo is a list of them. The Python that it shows is the text that is
run and lowered, and line numbers in errors and in the C refer to it.
"""

from __future__ import annotations

import ast
import hashlib
import inspect
import linecache
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from explorer import gallery
from explorer.api.lowering import Lowering, compilation_of
from explorer.core.index.notation import IndexNotation
from explorer.core.names import listed
from explorer.core.storage.formats import COMPRESSED, DENSE, MATRIX_FORMATS
from explorer.ui import syntax
from explorer.ui.syntax import BadEntry

LINE_WIDTH = 64
FORMATS = (DENSE, *MATRIX_FORMATS, COMPRESSED)


def _options(
    inputs: Sequence[str], fold: bool, fuse: bool, in_place: bool, donated: Sequence[str]
) -> list[str]:
    positions = tuple(inputs.index(name) for name in donated)
    switches = {"fold": fold, "fuse": fuse, "in_place": in_place}
    off = [f"{name}=False" for name, is_on in switches.items() if not is_on]
    return [*off, f"donate={positions}"] if positions else off


def passes_of(lowering: Lowering) -> tuple[bool, bool]:
    """Whether it folds, and whether it fuses."""
    pipeline = compilation_of(lowering).pipeline
    return pipeline.folding, pipeline.fusing


def options_of(lowering: Lowering) -> list[str]:
    """What `ex.lower` was told about passes and memory, as keyword arguments."""
    traced = compilation_of(lowering).traced
    signature, interface = traced.signature, traced.interface
    owners = {
        x.name: str(path[0]) for x, path in zip(signature.inputs, interface.inputs, strict=True)
    }
    donated = list(dict.fromkeys(owners[name] for name in signature.donated))
    return _options(list(interface.nesting), *passes_of(lowering), signature.in_place, donated)


@dataclass(frozen=True)
class Variable:
    """An input, or what a step computes."""

    name: str
    shape: tuple[int | str, ...]
    dtype: str = "float32"
    traced_name: str = field(default="", compare=False)
    """What the stages call it, such as matmul0."""
    format: str = DENSE

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def computed_extents(self) -> list[str]:
        """The extents that are expressions, such as M - 1, which an input cannot have."""
        return [n for n in self.shape if isinstance(n, str) and not n.isidentifier()]

    @property
    def type_text(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"

    @property
    def formats(self) -> tuple[str, ...]:
        """The storage formats that suit its rank."""
        return {0: (DENSE,), 2: FORMATS}.get(self.rank, (DENSE, COMPRESSED))

    @property
    def spec(self) -> str:
        sparse = f", {self.format!r}" if self.format != DENSE else ""
        return f"ex.spec({self.shape}, {self.dtype!r}{sparse})"


@dataclass(frozen=True)
class Assignment:
    names: tuple[str, ...]
    """The names assigned: several, if the expression has several results, as `ex.top_k` does."""
    expression: str
    op: str = field(default="", compare=False)
    typed: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The form that made it, if one did: the op's title, and what was in its fields."""

    @cached_property
    def uses(self) -> set[str]:
        return syntax.free_names(syntax.parse(self.expression))

    @cached_property
    def lines(self) -> list[str]:
        """The assignment as lines of Python. A long call has one argument to a line."""
        targets = ", ".join(self.names)
        line, tree = f"{targets} = {self.expression}", syntax.parse(self.expression)
        if len(line) <= LINE_WIDTH or not isinstance(tree, ast.Call):
            return [line]
        arguments = [f"    {ast.unparse(part)}," for part in (*tree.args, *tree.keywords)]
        return [f"{targets} = {ast.unparse(tree.func)}(", *arguments, ")"]


@dataclass(frozen=True)
class Draft:
    name: str = "program"
    inputs: tuple[Variable, ...] = ()
    steps: tuple[Assignment, ...] = ()
    out_format: Any = DENSE
    in_place: bool = True
    donated: tuple[str, ...] = ()
    fold: bool = True
    fuse: bool = True

    @classmethod
    @cache
    def from_gallery(cls, name: str) -> Draft:
        function, specs = gallery.PROGRAMS[name]
        parameters = zip(inspect.signature(function).parameters, specs, strict=True)
        inputs = (
            Variable(x, s.shape, s.dtype.name, format=str(s.format or DENSE)) for x, s in parameters
        )
        graph = compilation_of(gallery.examples[name]).traced.graph
        program = cls(name, tuple(inputs), donated=graph.signature.donated)
        count = len(graph.results)
        results = [f"result{n}" for n in range(count)] if count > 1 else ["result"]
        for statement in ast.walk(ast.parse(inspect.getsource(function))):
            match statement:
                case ast.Assign(targets=[ast.Name(id=target)], value=value):
                    program = program.with_step(target, ast.unparse(value))
                case ast.Return(value=ast.Tuple(elts=values)):
                    for result, part in zip(results, values, strict=True):
                        program = program.with_step(result, ast.unparse(part))
                case ast.Return(value=ast.expr() as value):
                    program = program.with_step(", ".join(results), ast.unparse(value))
        return program

    @classmethod
    def behind(cls, lowering: Lowering) -> Draft | None:
        """The draft that a lowering was built from, by clicking or in the gallery, or None."""
        compilation = compilation_of(lowering)
        if compilation.pipeline.added:  # No widget could write the learner's pass again.
            return None
        traced, signature = compilation.traced, compilation.signature
        program: Draft | None = getattr(traced.fn, "built_from", None)
        for name, (function, specs) in gallery.PROGRAMS.items():
            if function is traced.fn and all(map(operator.is_, specs, traced.examples)):
                program = replace(cls.from_gallery(name), out_format=signature.out_format or DENSE)
        fold, fuse = passes_of(lowering)
        return program and replace(
            program, fold=fold, fuse=fuse, in_place=signature.in_place, donated=signature.donated
        )

    @property
    def names(self) -> list[str]:
        return [*(value.name for value in self.inputs), *self._computed]

    @property
    def _computed(self) -> list[str]:
        return [name for step in self.steps for name in step.names]

    @property
    def unused(self) -> list[str]:
        used = {name for step in self.steps for name in step.uses}
        return [name for name in self.names if name not in used]

    def with_input(self, value: Variable) -> Draft:
        if computed := value.computed_extents:
            raise BadEntry(
                f"The input {value.name} would need an extent of {computed[0]}.",
                "An input's extents are numbers or names, so choose a step of that extent instead.",
            )
        named = replace(value, name=syntax.identifier(value.name, self.names))
        return replace(self, inputs=(*self.inputs, named))

    def with_format(self, name: str, format: str) -> Draft:
        inputs = (replace(x, format=format) if x.name == name else x for x in self.inputs)
        return replace(self, inputs=tuple(inputs))

    def with_step(
        self, name: str, expression: str, op: str = "", typed: Mapping[str, str] | None = None
    ) -> Draft:
        tree = syntax.expression(expression, self.names)
        step = Assignment(syntax.identifiers(name, self.names), ast.unparse(tree), op, typed or {})
        return replace(self, steps=(*self.steps, step))

    def dependents(self, name: str) -> list[str]:
        """The first name of each step that needs this value, however indirectly."""
        needed = set(next((step.names for step in self.steps if name in step.names), (name,)))
        found = []
        for step in self.steps:
            if step.uses & needed:
                needed.update(step.names)
                found.append(step.names[0])
        return found

    def without(self, name: str) -> Draft:
        """The program without this input, or without the whole step that computes this value.

        Raises BadEntry if another step uses anything that would be removed.
        """
        for gone in next((step.names for step in self.steps if name in step.names), (name,)):
            if users := listed([step.names[0] for step in self.steps if gone in step.uses]):
                raise BadEntry(f"{gone} is used by {users}.", f"Remove {users} first.")
        return replace(
            self,
            inputs=tuple(value for value in self.inputs if value.name != name),
            steps=tuple(step for step in self.steps if name not in step.names),
            donated=tuple(other for other in self.donated if other != name),
        )

    @cached_property
    def source(self) -> str:
        """The program as Python. Its function returns every computed value that no step uses."""
        unused = self.unused
        return self.returning([name for name in self._computed if name in unused])

    @cached_property
    def lowering(self) -> Lowering | None:
        return self.lowered(self.source) if self.steps else None

    @cached_property
    def values(self) -> tuple[Variable, ...]:
        """The inputs and the steps, with the shapes and dtypes that tracing finds."""
        if not self.names:
            return ()
        formats = {value.name: value.format for value in self.inputs}
        dense = Draft(self.name, tuple(replace(x, format=DENSE) for x in self.inputs), self.steps)
        graph = compilation_of(dense.lowered(dense.returning(self.names))).traced.graph
        tensors = [graph.tensors[result] for result in graph.results]
        return tuple(
            Variable(
                name,
                tuple(int(n) if n.is_Integer else IndexNotation().index(n) for n in t.shape),
                t.dtype.name,
                t.name,
                formats.get(name, DENSE),
            )
            for name, t in zip(self.names, tensors, strict=True)
        )

    def returning(self, results: Sequence[str]) -> str:
        body = [line for step in self.steps for line in step.lines]
        body.append(f"return {', '.join(results)}" if results else "...")
        specs = [f"    {value.spec}," for value in self.inputs]
        specs += [f"    out_format={self.out_format!r},"] if self.out_format != DENSE else []
        options = _options(
            [value.name for value in self.inputs], self.fold, self.fuse, self.in_place, self.donated
        )
        specs += [f"    {option}," for option in options]
        lines = [
            *("import numpy as np", "import explorer as ex", ""),
            f"def {self.name}({', '.join(value.name for value in self.inputs)}):",
            *(f"    {line}" for line in body),
            *("", f"low = ex.lower({self.name}{',' if specs else ''}", *specs),
        ]
        return "\n".join(lines).removesuffix(",") + ")\n"

    def lowered(self, source: str) -> Lowering:
        filename = f"<explorer {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        namespace: dict[str, object] = {"__name__": "program"}
        exec(compile(source, filename, "exec"), namespace)
        lowering = namespace["low"]
        assert isinstance(lowering, Lowering)
        vars(compilation_of(lowering).traced.fn)["built_from"] = self
        return lowering
