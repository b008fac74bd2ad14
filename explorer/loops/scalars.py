"""Tidy the single numbers that a loop or a branch is given just before it starts.

    less0 = x[i] < 0
    sign = 0                            if x[i] < 0:
    if less0:              becomes          sign = -1
        sign = -1                       else:
    else:                                   sign = 1
        sign = 1

A test that is stored only to be tested moves into the heading, and a value that both arms
replace is dropped. A while-loop's test is stored twice, before the loop and at the end of its body.
It moves if the two come to the same thing.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from explorer.core.scalar.evaluate import evaluate
from explorer.core.scalar.expr import Const, Expr, free_symbols, loads, replaced, rewrite, unnamed
from explorer.core.signature import Log, TensorRole
from explorer.loops.ir import (
    Alloc,
    Block,
    Buffer,
    Fail,
    If,
    Section,
    Statement,
    Store,
    While,
    buffers_used,
    evaluated,
    statements,
    with_blocks,
)


def with_scalars_inlined(body: Block, buffers: dict[str, Buffer], notes: Log) -> Block:
    """Move stored tests into their `if` or `while`, and drop stores that both arms overwrite.

    The buffers that are then unused are removed from `buffers`.
    """
    if not any(isinstance(x, Section) and x.is_region for x in statements(body)):
        return body
    tidied = Tidier(body, buffers, notes).block(body)
    return tuple(x for x in tidied if not isinstance(x, Alloc) or x.buffer in buffers)


def _lone_store(statement: Statement) -> Store | None:
    match statement:
        case Section(body=(Store() as store,)) if not store.cell.subscripts:
            return store
    return None


def _fails(test: If | While) -> bool:
    return [type(statement) for statement in test.body] == [Fail]


def _reads(value: Expr, store: Store) -> bool:
    return any(read.tensor == store.cell.tensor for read in loads(value))


def _replaces_unseen(block: Block, store: Store) -> bool:
    """Whether the block is sure to overwrite the cell that `store` writes, and never reads it."""
    is_read = any(_reads(value, store) for x in statements(block) for value in evaluated(x))
    return not is_read and any(x and x.cell is store.cell for x in map(_lone_store, block))


def _value_after(value: Expr, stores: list[Store]) -> Expr:
    """What the expression gives after these stores, in terms of what was there before them."""
    for store in reversed(stores):
        value = replaced(value, {store.cell: store.value})
    if loads(value) or free_symbols(value):
        return rewrite(value, unnamed)
    with np.errstate(all="ignore"):
        return Const(value.dtype.type(evaluate(value, {})))


class Tidier:
    def __init__(self, body: Block, buffers: dict[str, Buffer], notes: Log) -> None:
        self.buffers, self.notes = buffers, notes
        self.uses = Counter(name for x in statements(body) for name in buffers_used(x))

    def block(self, block: Block) -> Block:
        done: list[Statement] = []
        for statement in (with_blocks(x, self.block) for x in block):
            match statement:
                case Section(body=(If() | While() as test,)) if statement.is_region or _fails(test):
                    given: list[Store] = []
                    nests: dict[Store, Statement] = {}
                    while done and (store := _lone_store(done[-1])) and store not in nests:
                        given.insert(0, store)
                        nests[store] = done.pop()
                    tidied = (
                        self.branch(test, given) if isinstance(test, If) else self.loop(test, given)
                    )
                    gone = (x for store in nests if store not in given for x in store.origins)
                    origins = tuple(dict.fromkeys((*statement.origins, *gone)))
                    done += [nests[store] for store in given]
                    done.append(replace(statement, origins=origins, body=(tidied,)))
                case _:
                    done.append(statement)
        return tuple(done)

    def branch(self, test: If, given: list[Store]) -> If:
        """The `if`, with any scalar that is stored only to be tested inlined into its condition.

        `given` holds the stores just before it. Those inlined, and those that both arms overwrite,
        are removed from that list.
        """
        for store in reversed(given[:]):
            later = given[given.index(store) + 1 :]
            if any(_reads(x.value, store) for x in later):
                continue
            if not _reads(test.condition, store):
                if all(_replaces_unseen(arm, store) for arm in (test.body, test.otherwise)):
                    given.remove(store)
            elif self.is_only_tested(store, 2) and not any(_reads(store.value, x) for x in later):
                test = replace(test, condition=self.inlined(test.condition, store, store.value))
                given.remove(store)
        return test

    def loop(self, test: While, given: list[Store]) -> While:
        again = _lone_store(test.body[-1]) if test.body else None
        first = next((store for store in given if again and store.cell is again.cell), None)
        if not (again and first and first.cell is test.condition and self.is_only_tested(first, 3)):
            return test
        if _value_after(first.cell, given) is not _value_after(again.value, given):
            return test
        given.remove(first)
        condition = self.inlined(test.condition, first, again.value)
        return replace(test, condition=condition, body=test.body[:-1])

    def is_only_tested(self, store: Store, uses: int) -> bool:
        name = store.cell.tensor
        return self.buffers[name].role is TensorRole.TEMPORARY and self.uses[name] == uses

    def inlined(self, condition: Expr, store: Store, value: Expr) -> Expr:
        name = store.cell.tensor
        del self.buffers[name]
        self.notes.add(f"{name} is not stored: it is tested as it is computed.", name)
        return replaced(condition, {store.cell: value})
