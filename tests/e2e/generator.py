"""Random writes and transactions, decided by one seed and by what the catalog holds."""

import itertools
import random
from collections import namedtuple

import psycopg2.errors

from harness.samples import PREREQUISITES, VALUES, literal

TOASTED, GENERATED, SECRET = "toasted text", "generated", "secret"
HUSH = "hush"
# A collation marks the secret column: partitions must share it, and the stream does not show it.
SECRET_TYPE = 'text collate "POSIX"'
TABLES = """select oid, relname, relkind = 'p' from pg_class where relkind in ('r', 'p')
            and relnamespace = 'public'::regnamespace and not relispartition order by oid"""
COLUMNS = f"""
select attname, case when attgenerated <> '' then '{GENERATED}'
                     when attcollation = '"POSIX"'::regcollation then '{SECRET}'
                     when attstorage = 'e' and atttypid = 'text'::regtype then '{TOASTED}'
                     else format_type(atttypid, atttypmod) end
from pg_attribute where attrelid = %s::regclass and attnum > 0 and not attisdropped order by attnum
"""
LABELS = "select enumlabel from pg_enum where enumtypid = 'mood'::regtype order by enumsortorder"
DONE = """
select txid_current() % (2^32)::int8, id, leaf, relpersistence = 'p',
       exists (select from pg_publication where puballtables) or exists (
           select from pg_publication_rel
           where prrelid = leaf or prrelid in (select pg_partition_ancestors(leaf)))
from done join pg_class on oid = leaf where wanted"""

# Every table has the columns id and k, which keep their names.
Table = namedtuple("Table", "oid name partitioned")
Change = namedtuple("Change", "table is_delete xid id leaf is_logged is_published")


class Generator:
    """Only the tables in `guarded` get secrets. `changes` holds the committed ones that meet
    `where`."""

    def __init__(self, session, seed, where):
        self.session = session
        self.random = random.Random(seed)
        self.where = where
        self.numbers = itertools.count(1)
        self.guarded = []
        self.changes = []
        columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(VALUES))
        session.sql(f"{PREREQUISITES}; create temp table kinds({columns})")
        self.kinds = dict(zip((kind for _, kind in session.sql(COLUMNS, "kinds")), VALUES))

    def run(self, sql):
        print(sql + ";")
        return self.session.sql(sql)

    def transaction(self, *actions):
        """Leaves it to PostgreSQL to say what cannot be done to a table as it now is."""
        known = len(self.changes)
        self.run("begin")
        try:
            for action in actions:
                action()
            self.run("commit")
        except psycopg2.errors.SyntaxError:
            raise
        except psycopg2.DatabaseError as refusal:
            self.run(f"rollback /* {refusal.diag.message_primary} */")
            del self.changes[known:]

    def chance(self, probability):
        return self.random.random() < probability

    # The catalog

    def tables(self):
        return [Table(*row) for row in self.session.sql(TABLES)]

    def some_table(self):
        """Mostly the oldest, so that migrations pile up on it."""
        tables = self.tables()
        return tables[0] if self.chance(0.7) else self.random.choice(tables)

    def columns(self, table, *unwanted):
        return {name: self.kinds.get(kind, kind)
                for name, kind in self.session.sql(COLUMNS, table.name)
                if name not in ("id", "k") and kind not in unwanted}

    def some_label(self):
        labels = self.session.sql(LABELS)
        return self.random.choice([*labels, *labels[-1:] * 3])[0]

    # Values and writes

    def value(self, kind, table=None):
        if kind == SECRET:
            return literal(HUSH) if table.oid in self.guarded else "null"
        if self.chance(0.15):
            return "null"
        if kind == TOASTED:
            return f"repeat('{next(self.numbers)} ', {self.random.choice([1, 1500, 1500])})"
        if kind in ("mood", "mood[]"):
            label = literal(self.some_label())
            return f"{label}::mood" if kind == "mood" else f"array[{label}::mood]"
        return f"{literal(self.random.choice(VALUES[kind]))}::{kind}"

    def some_k(self):
        return f"'{self.random.randrange(5)}'"

    def some_rows(self):
        divisor = self.random.randint(1, 5)
        return f"id % {divisor} = {self.random.randrange(divisor)}"

    def write(self, table, sql):
        print(sql + ";")
        rows = self.session.sql(
            f"with done as ({sql} returning tableoid leaf, id, {self.where} wanted) {DONE}")
        self.changes += [Change(table.oid, sql.startswith("delete"), *row) for row in rows]

    def insert(self, table, k=None):
        columns = self.columns(table, GENERATED)
        is_unique = self.session.sql("select from pg_index where indrelid = %s", table.oid)
        rows = []
        for _ in range(self.random.randint(1, 4)):
            cells = [str(next(self.numbers)), k or self.some_k(),
                     *(self.value(kind, table) for kind in columns.values())]
            rows += [f"({', '.join(cells)})"] * (1 if is_unique else self.random.randint(1, 2))
        names = ", ".join(["id", "k", *columns])
        self.write(table, f"insert into {table.name}({names}) values {', '.join(rows)}")

    def update(self, table):
        choices = [f"k = {self.some_k()}", *(
            f"{name} = {self.value(kind, table)}"
            for name, kind in self.columns(table, GENERATED).items())]
        chosen = self.random.sample(choices, min(len(choices), self.random.randint(1, 2)))
        self.write(table, f"update {table.name} set {', '.join(chosen)} where {self.some_rows()}")

    def change_key(self, table):
        self.write(table, f"update {table.name} set id = {next(self.numbers)}"
                          f" where id = (select min(id) from {table.name})")

    def delete(self, table):
        self.write(table,
                   f"delete from {table.name} where {self.some_rows()} and {self.some_rows()}")

    def writes(self):
        for _ in range(self.random.randint(1, 3)):
            known, is_undone = len(self.changes), self.chance(0.07)
            if is_undone:
                self.run("savepoint s")
            self.random.choice([self.insert, self.insert, self.update, self.update,
                                self.change_key, self.delete])(self.some_table())
            if is_undone:
                self.run("rollback to s")
                del self.changes[known:]
