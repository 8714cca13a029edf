"""Running a query of any size.

ZetaSQL takes 4 MiB a request, and its joins, subqueries and whole-partition windows are
quadratic. So only a small query goes to it whole. Any other runs one scan at a time: ZetaSQL
computes every expression, on slices of just the columns that it needs, and we move the rows.
"""
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import protos, store
from ..errors import InvalidQuery, Unsupported
from ..protos import Message
from ..settings import Settings
from . import aggregate, cells, tree
from .analyze import Analysis
from .evaluate import INPUT, Evaluation, Relation, TooLarge, encode, numbered
from .tree import Column, Node

MOST_PAIRS = 5_000_000
ONE_ROW = Relation(1, {})
Need = set[int]


def ids(columns: Iterable[Column]) -> Need:
    return {column.column_id for column in columns}


@dataclasses.dataclass
class Executor:
    analysis: Analysis
    rows: dict[str, list[store.Row]]    # a snapshot of each table
    settings: Settings

    def __post_init__(self) -> None:
        self._named: dict[str, Message] = {}
        self._results: dict[tuple[str, frozenset[int]], list[list[Any]]] = {}
        self._sizes: dict[str, int] = {}
        self._hoisted: dict[str, Relation] = {}

    def query(self, scan: Message, outputs: Sequence[Column]) -> Relation:
        sources = self.analysis.all_sources()
        rows = sum(len(self.rows.get(name, ())) for name in sources)
        geography = any(field.kind == "GEOGRAPHY" for _, field in self.analysis.columns_read())
        if rows < self.settings.whole_query_rows and not geography and not _only_projects(scan):
            try:
                return self._whole(scan)
            except TooLarge:
                pass
        return self.run(scan, ids(outputs))

    def run(self, scan: Message, need: Need) -> Relation:
        """The scan's rows, with at least those of its columns that are needed."""
        node = Node(scan)
        step = STEPS.get(node.kind)
        result = step(self, node, need) if step else None
        return (result or self._whole(scan)).only(need)

    def _whole(self, scan: Message) -> Relation:
        outputs = list(Node(scan).column_list)
        if not outputs:
            one = tree.computed(protos.zetasql("AnyResolvedExprProto")(resolved_literal_node={
                "parent": {"type": {"type_kind": "TYPE_BOOL"}},
                "value": {"type": {"type_kind": "TYPE_BOOL"}, "value": {"bool_value": True}}}))
            outputs = [one.column]
            scan = tree.scan("project", outputs, expr_list=[one], input_scan=scan)
        return Evaluation(scan, outputs, self.analysis.scope, self._supply).run()

    def _supply(self, node: Node) -> Relation | None:
        if node.kind == "TableScan" and node.table.name != INPUT:
            return self._hoisted.get(node.table.name) or self._table(node, ids(node.column_list))
        if node.kind == "WithRefScan" and node.with_query_name in self._named:
            return self._with_ref(node, ids(node.column_list))
        return None

    def _hoist(self, message: Message) -> None:
        """Replace each uncorrelated subquery by a table of its result."""
        if message.DESCRIPTOR.name != "ResolvedSubqueryExprProto":
            for child in tree.children(message):
                self._hoist(child)
            return
        kind = protos.enum_name(message, "subquery_type")
        if message.parameter_list or kind == "ARRAY":
            return
        columns = [tree.copy(column) for column in Node(message.subquery).column_list]
        result = self.run(message.subquery, ids(columns))
        keep = ([rows[0] for rows in result.groups(columns).values()] if kind == "IN"
                else list(range(min(result.size, 2))))
        name = f"hoisted {len(self._hoisted)}"
        self._hoisted[name] = result.take(keep)
        message.subquery.CopyFrom(tree.table_scan(name, columns))

    def sliced(self, source: Relation, parts: Sequence[Message],
               build: Callable[[Message, list[Column]], Message],
               groups: Iterable[Sequence[int]] | None = None) -> tuple[Relation, Column]:
        """Evaluate the scan that build makes from (input scan, its columns), slice by slice.

        parts are the pieces of that scan which read source. The last input column, which is
        returned too, numbers source's rows. A group is never split.
        """
        used = [ref.column for part in parts for ref in tree.find(part, "ResolvedColumnRefProto")
                if ref.column.column_id in source.columns]
        source, columns = numbered(source, used)
        scan = build(tree.table_scan(INPUT, columns), columns)
        self._hoist(scan)
        evaluation = Evaluation(scan, list(Node(scan).column_list), self.analysis.scope,
                                self._supply, columns)
        if groups is None:
            groups = zip(range(source.size))
        return evaluation.run(evaluation.slices(encode(source, columns), groups,
                                                self.settings.slice_rows)), columns[-1]

    def extend(self, source: Relation, parts: Sequence[Message], added: list[Column],
               build: Callable[[Message, list[Column]], Message],
               groups: Iterable[Sequence[int]] | None = None) -> Relation:
        """source with the columns that a scan adds to each of its rows."""
        def with_numbers(scan: Message, columns: list[Column]) -> Message:
            return tree.scan("project", [*added, columns[-1]], input_scan=build(scan, columns))

        result, number = self.sliced(source, parts, with_numbers, groups)
        order = sorted(range(result.size), key=result[number].__getitem__)
        return source.beside(result.only(ids(added)).take(order))

    def compute(self, source: Relation, computed: Sequence[Message]) -> Relation:
        """source with these ResolvedComputedColumns."""
        rest = []
        for item in computed:
            node = Node(item.expr)
            if node.kind == "ColumnRef":
                source = source.beside(Relation(0, {item.column.column_id: source[node.column]}))
            else:
                rest.append(item)
        if not rest:
            return source
        added = [item.column for item in rest]
        return self.extend(source, rest, added, lambda scan, columns: tree.scan(
            "project", columns + added, expr_list=rest, input_scan=scan))

    def values(self, source: Relation, expression: Message) -> list[Any]:
        item = tree.computed(expression)
        return self.compute(source, [item])[item.column]

    def passing(self, source: Relation, condition: Message) -> list[int]:
        result, number = self.sliced(source, [condition], lambda scan, columns: tree.scan(
            "project", columns[-1:], input_scan=tree.scan(
                "filter", columns, input_scan=scan, filter_expr=condition)))
        return sorted(result[number])

    def _once(self, name: str, wanted: dict[int, Column], outputs: Sequence[Column],
              run: Callable[[list[Column]], Relation]) -> Relation:
        """Some columns, by position, of a view or a WITH entry."""
        positions = sorted(wanted)
        key = (name, frozenset(positions))
        if key not in self._results:
            result = run([outputs[i] for i in positions])
            self._results[key] = [result[outputs[i]] for i in positions]
            self._sizes[name] = result.size
        return Relation(self._sizes[name], {wanted[i].column_id: items for i, items
                                            in zip(positions, self._results[key])})

    def _table(self, node: Node, need: Need) -> Relation:
        name = node.table.name
        source = self.analysis.sources[name]
        wanted = {index: column for index, column in zip(node.column_index_list, node.column_list)
                  if column.column_id in need}
        if source.view is None:
            rows = self.rows[name]
            return Relation(len(rows), {column.column_id: store.column(rows, source.fields[index])
                                        for index, column in wanted.items()})
        view = source.view.statement
        inner = Executor(source.view, self.rows, self.settings)
        return self._once(name, wanted, [output.column for output in view.output_column_list],
                          lambda columns: inner.query(view.query, columns))

    def _with(self, node: Node, need: Need) -> Relation | None:
        if node.recursive:
            return None
        self._named |= {e.with_query_name: e.with_subquery for e in node.with_entry_list}
        return self.run(node.query, need)

    def _with_ref(self, node: Node, need: Need) -> Relation:
        scan = self._named[node.with_query_name]
        wanted = {i: column for i, column in enumerate(node.column_list)
                  if column.column_id in need}
        return self._once(node.with_query_name, wanted, Node(scan).column_list,
                          lambda columns: self.run(scan, ids(columns)))

    def _project(self, node: Node, need: Need) -> Relation:
        computed = [item for item in node.expr_list if item.column.column_id in need]
        return self.compute(self.run(node.input_scan, need | tree.references(computed)), computed)

    def _filter(self, node: Node, need: Need) -> Relation:
        source = self.run(node.input_scan, need | tree.references([node.filter_expr]))
        return source.only(need).take(self.passing(source, node.filter_expr))

    def _order(self, node: Node, need: Need) -> Relation | None:
        items = node.order_by_item_list
        if any(item.HasField("collation_name") for item in items):
            return None
        source = self.run(node.input_scan, need | tree.references(items))
        order = list(range(source.size))
        for item in reversed(items):
            column = item.column_ref.column
            keys = cells.comparable(tree.field_of(column), source[column])
            nulls = [row for row in order if keys[row] is None]
            order = sorted((row for row in order if keys[row] is not None),
                           key=keys.__getitem__, reverse=item.is_descending)
            first = {"NULLS_FIRST": True, "NULLS_LAST": False}.get(
                protos.enum_name(item, "null_order"), not item.is_descending)
            order = nulls + order if first else order + nulls
        return source.only(need).take(order)

    def _limit(self, node: Node, need: Need) -> Relation:
        limit, offset = (self.values(ONE_ROW, getattr(node, name))[0] if node.has(name) else 0
                         for name in ("limit", "offset"))
        if limit is None or offset is None or min(limit, offset) < 0:
            raise InvalidQuery("LIMIT and OFFSET cannot be NULL or negative")
        source = self.run(node.input_scan, need)
        return source.take(range(source.size)[offset:offset + limit])

    def _union(self, node: Node, need: Need) -> Relation | None:
        if node.enum("op_type") != "UNION_ALL":
            return None
        wanted = {i: c.column_id for i, c in enumerate(node.column_list) if c.column_id in need}
        result = Relation(0, {column: [] for column in wanted.values()})
        for item in node.input_item_list:
            part = self.run(item.scan, ids(item.output_column_list[i] for i in wanted))
            result.size += part.size
            for i, column in wanted.items():
                result.columns[column] += part[item.output_column_list[i]]
        return result

    def _candidates(self, left: Relation, right: Relation,
                    condition: Message | None) -> list[tuple[int, int]]:
        """Pairs of rows that the condition's equalities do not rule out."""
        sides: tuple[list[Message], list[Message]] = ([], [])
        strict = []
        for term in _conjuncts(condition) if condition else ():
            if term.called in ("$equal", "$is_not_distinct_from"):
                for a, b in (term.argument_list, reversed(term.argument_list)):
                    if (tree.references([a]) <= left.columns.keys()
                            and tree.references([b]) <= right.columns.keys()
                            and tree.field_of(tree.computed(a).column).kind
                            == tree.field_of(tree.computed(b).column).kind):
                        strict += [len(sides[0])] * (term.called == "$equal")
                        sides[0].append(tree.computed(a))
                        sides[1].append(tree.computed(b))
                        break
        matches = self.compute(right, sides[1]).groups([item.column for item in sides[1]])
        keys = self.compute(left, sides[0]).keys([item.column for item in sides[0]])
        partners = [() if any(key[i] is None for i in strict) else matches.get(key, ())
                    for key in keys]
        if sum(map(len, partners)) > MOST_PAIRS:
            raise Unsupported(f"a join that must try more than {MOST_PAIRS} pairs of rows")
        return [(row, other) for row, others in enumerate(partners) for other in others]

    def _pair(self, left: Relation, right: Relation, pairs: Sequence[tuple[Any, Any]],
              condition: Message | None, kind: str) -> Relation:
        def paired(need: Iterable[int]) -> Relation:
            return left.only(need).take([pair[0] for pair in pairs]).beside(
                right.only(need).take([pair[1] for pair in pairs]))

        if condition:
            pairs = [pairs[i] for i in self.passing(paired(tree.references([condition])),
                                                    condition)]
        lone: list[tuple[Any, Any]] = []
        if kind in ("LEFT", "FULL"):
            lone += [(row, None) for row in set(range(left.size)) - {p[0] for p in pairs}]
        if kind in ("RIGHT", "FULL"):
            lone += [(None, row) for row in set(range(right.size)) - {p[1] for p in pairs}]
        pairs = [*pairs, *lone]
        return paired([*left.columns, *right.columns])

    def _join(self, node: Node, need: Need) -> Relation:
        condition = node.join_expr if node.has("join_expr") else None
        need = need | tree.references([node.join_expr])
        left, right = self.run(node.left_scan, need), self.run(node.right_scan, need)
        return self._pair(left, right, self._candidates(left, right, condition), condition,
                          node.enum("join_type"))

    def _unnest(self, node: Node, need: Need) -> Relation:
        need = need | tree.references([node.array_expr, node.join_expr])
        left = self.run(node.input_scan, need) if node.has("input_scan") else ONE_ROW
        arrays = [array or () for array in self.values(left, node.array_expr)]
        owners = [row for row, array in enumerate(arrays) for _ in array]
        right = Relation(len(owners), {
            node.element_column.column_id: [item for array in arrays for item in array]})
        if node.has("array_offset_column"):
            right.columns[node.array_offset_column.column.column_id] = [
                offset for array in arrays for offset in range(len(array))]
        return self._pair(left, right, list(zip(owners, range(right.size))),
                          node.join_expr if node.has("join_expr") else None,
                          "LEFT" if node.is_outer else "INNER")


def _conjuncts(expression: Message) -> list[Node]:
    node = Node(expression)
    if node.called != "$and":
        return [node]
    return [term for argument in node.argument_list for term in _conjuncts(argument)]


def _only_projects(scan: Message) -> bool:
    node = Node(scan)
    return node.kind == "TableScan" or (
        node.kind == "ProjectScan" and _only_projects(node.input_scan)
        and all(Node(item.expr).kind == "ColumnRef" for item in node.expr_list))


# A step that returns None leaves its scan to ZetaSQL, whole.
STEPS: dict[str, Callable[[Executor, Node, Need], Relation | None]] = {
    "SingleRowScan": lambda executor, node, need: ONE_ROW,
    "TableScan": Executor._table,
    "WithScan": Executor._with,
    "WithRefScan": Executor._with_ref,
    "ProjectScan": Executor._project,
    "FilterScan": Executor._filter,
    "OrderByScan": Executor._order,
    "LimitOffsetScan": Executor._limit,
    "SetOperationScan": Executor._union,
    "JoinScan": Executor._join,
    "ArrayScan": Executor._unnest,
    "AggregateScan": aggregate.aggregate_scan,
    "AnalyticScan": aggregate.analytic_scan,
}
