"""Random schemas and migrations, among the generator's writes."""

from generator import GENERATED, SECRET, SECRET_TYPE, TOASTED, Generator, Table
from harness.samples import VALUES

# Columns of one type can pass for each other.
KINDS = [*VALUES, *[TOASTED, GENERATED, "mood"] * 12, *["mood[]"] * 5, *["text"] * 40]
KEYED = "create table {t}(id int primary key, k int)"
KEYLESS = "create table {t}(id int not null, k int)"
FULL = "; alter table {t} replica identity full"
PARTITIONS = (" partition by list(k); create table p{n} partition of {t} for values in (0, 1);"
              "create table rest{n} partition of {t} default")
PARTITIONED = [
    *["create table {t}(id int, k int, primary key(id, k))" + PARTITIONS] * 3,
    KEYLESS + PARTITIONS + "; alter table p{n} replica identity full;"
                           "alter table rest{n} replica identity full"]
SHAPES = [
    KEYED, KEYED + FULL, KEYLESS, KEYLESS + FULL, *PARTITIONED,
    "create table {t}(id int, k text, primary key(k, id))",
    "create table {t}(id int, k float8, primary key(id, k))",
    KEYLESS + "; create unique index i{n} on {t}(id);"
              "alter table {t} replica identity using index i{n}",
]
PARTS = """select relid::text, parentrelid::text, pg_get_expr(relpartbound, oid), isleaf
           from pg_partition_tree(%s) join pg_class on oid = relid where level > 0 order by oid"""
KEY = """select conname, pg_get_constraintdef(oid) from pg_constraint
         where conrelid = %s and contype = 'p'"""


class Migrator(Generator):
    """A history uses only a few kinds of migration, so that these meet each other, and so that
    some logs last without a RESET."""

    def setup(self, secret):
        """secret names a column for the first tables to have, or is None."""
        self.secret = secret
        self.pending = []
        partitioning = [self.create_partition, self.attach_partition, self.attach_partition,
                        self.detach_partition, self.drop_partition, self.suspend_logging]
        self.migrations = self.random.sample([
            self.add_column, self.drop_column, self.rename_column, self.trade_names,
            self.replace_column, self.retype_column, self.truncate, self.change_table,
            self.add_label, self.rename_label, self.change_identity, self.suspend_key,
            self.suspend_logging], self.random.randint(1, 5))
        self.shapes = SHAPES
        if self.chance(0.5):
            self.shapes = [*PARTITIONED, *PARTITIONED, KEYED]
            self.migrations[2:] = self.random.sample(partitioning, self.random.randint(1, 4))
        for _ in range(2):
            table = self.create_table()
            if secret:
                self.run(f"alter table {table.name} add {secret} {SECRET_TYPE}")
                self.guarded.append(table.oid)
            self.add_column(table)
            self.insert(table, "'0'")

    def step(self):
        def migrate():
            self.random.choice(self.migrations)(self.some_table())
        if self.pending and self.chance(0.3):
            self.transaction(self.pending.pop(0))
        elif self.chance(0.55):
            self.transaction(self.writes)
        elif self.chance(0.05):
            self.run(f"vacuum full {self.some_table().name}")
        elif self.chance(0.25):
            self.transaction(self.writes, migrate, self.writes)
        else:
            self.transaction(migrate)

    def later(self, sql):
        self.pending.append(lambda: self.run(sql))

    def alter(self, table, *actions):
        self.run("; ".join(f"alter table {table.name} {action}" for action in actions))

    # Tables

    def create_table(self, name=None):
        number = next(self.numbers)
        self.run(self.random.choice(self.shapes).format(t=name or f"t{number}", n=number))
        table = self.tables()[-1]
        for _ in range(self.random.randint(1, 4)):
            self.add_column(table)
        return table

    def change_table(self, table):
        action = self.random.choice(["create", "rename", "swap", "recreate", "replace"])
        if action in ("rename", "swap"):
            self.alter(table, f"rename to t{next(self.numbers)}")
        elif action != "create":
            self.run(f"drop table {table.name}")
        if action != "rename":
            new = self.create_table(table.name if action in ("swap", "recreate") else None)
            if self.secret:
                self.alter(new, f"add {self.secret} text")

    def truncate(self, table):
        self.run(f"truncate {self.some_leaf(table) if self.chance(0.5) else table.name}")

    def suspend_logging(self, table):
        leaf = self.some_leaf(table)
        self.run(f"alter table {leaf} set unlogged")
        self.later(f"alter table {leaf} set logged")

    def change_identity(self, table):
        identity = self.random.choice(["full", "full", "default", "default", "nothing"])
        self.run(f"alter table {self.some_leaf(table)} replica identity {identity}")

    def suspend_key(self, table):
        """Meanwhile, two rows share a key for a while."""
        for name, definition in self.session.sql(KEY, table.oid):
            self.alter(table, f"drop constraint {name}", "replica identity full")
            self.pending.append(lambda: self.write(
                table, f"insert into {table.name}(id, k) select id, k from {table.name} limit 1"))
            self.pending.append(lambda: self.write(
                table, f"delete from {table.name} a where exists (select from {table.name} b"
                       " where (a.id, a.k) = (b.id, b.k) and a.ctid > b.ctid)"))
            self.later(f"alter table {table.name} add {definition}, replica identity default")

    # Columns

    def free_name(self, table):
        """Few names, so that those of dropped and renamed columns come back."""
        free = [name for name in "abcdef" if name not in self.columns(table)]
        return self.random.choice(free) if free else f"c{next(self.numbers)}"

    def some_columns(self, table, count, *unwanted):
        """Mostly those of type text, as the secret is."""
        while len(columns := self.columns(table, *unwanted)) < count:
            self.add_column(table)
        texts = [name for name, kind in columns.items() if kind in ("text", TOASTED, SECRET)]
        return self.random.sample(
            texts if len(texts) >= count and self.chance(0.6) else list(columns), count)

    def add_column(self, table, name=None):
        name, kind = name or self.free_name(table), self.random.choice(KINDS)
        if kind == TOASTED:
            self.alter(table, f"add {name} text", f"alter {name} set storage external")
        elif kind == GENERATED:
            self.alter(table, f"add {name} text generated always as"
                              f" (id::text || '/{next(self.numbers)}/' || k::text) stored")
        else:
            default = self.random.choice([
                "null", "null", self.value(kind),
                f"(case when random() >= 0 then {self.value(kind)} end)::text::{kind}"])
            self.alter(table, f"add {name} {kind} default {default}", f"alter {name} drop default")

    def drop_column(self, table):
        self.alter(table, f"drop {self.some_columns(table, 1)[0]}")

    def rename_column(self, table):
        self.alter(table, f"rename {self.some_columns(table, 1)[0]} to {self.free_name(table)}")

    def trade_names(self, table):
        one, other = self.some_columns(table, 2)
        trade = (f"rename {one} to z", f"rename {other} to {one}", f"rename z to {other}")
        self.alter(table, *trade)
        if self.chance(0.5):
            self.pending.append(lambda: self.alter(table, *trade))

    def replace_column(self, table):
        name, other = self.some_columns(table, 2)
        self.alter(table, self.random.choice([f"drop {name}",
                                              f"rename {name} to {self.free_name(table)}"]))
        if self.chance(0.5):
            self.alter(table, f"rename {other} to {name}")
        else:
            self.add_column(table, name)

    def retype_column(self, table):
        if self.chance(0.2):
            return self.alter(table, "alter id type bigint")
        name, = self.some_columns(table, 1, SECRET)
        if self.columns(table)[name] == GENERATED:
            return self.alter(table, f"alter {name} drop expression")
        kind = self.random.choice(["text", self.random.choice(list(VALUES))])
        using = f"{name}::text" if kind == "text" else self.value(kind)
        self.alter(table, f"alter {name} type {kind} using {using}")

    def add_label(self, _):
        self.run(f"alter type mood add value 'm{next(self.numbers)}'")

    def rename_label(self, _):
        self.run(f"alter type mood rename value '{self.some_label()}' to 'm{next(self.numbers)}'")

    # Partitions

    def some_leaf(self, table):
        leaves = [name for name, *_, is_leaf in self.session.sql(PARTS, table.name) if is_leaf]
        return self.random.choice(leaves or [table.name])

    def make_room(self, table):
        """Gives a value of k, which the default partition then lacks."""
        k = self.random.randint(2, 4)
        self.write(table, f"delete from {table.name} where k = {k}")
        return k

    def create_partition(self, table):
        if not table.partitioned:
            return
        name, k = f"p{next(self.numbers)}", self.make_room(table)
        create = f"create table {name} partition of {table.name} for values in ({k})"
        if self.chance(0.3):
            create += " partition by hash(id)" + "".join(
                f"; create table {name}_{n} partition of {name}"
                f" for values with (modulus 2, remainder {n})" for n in range(2))
        self.run(create)
        self.pending.append(lambda: self.insert(table, str(k)))

    def attach_partition(self, table):
        if not table.partitioned:
            return
        name, k = f"p{next(self.numbers)}", self.make_room(table)
        self.run(f"create table {name}(like {table.name} including all)")
        if not self.session.sql(KEY, table.oid):
            self.run(f"alter table {name} replica identity full")
        stage = Table(self.tables()[-1].oid, name, False)
        moved, = self.some_columns(table, 1, GENERATED)
        kind = self.columns(table)[moved]
        if self.chance(0.4):
            kind = {SECRET: SECRET_TYPE, TOASTED: "text"}.get(kind, kind)
            self.alter(stage, f"drop if exists {moved}", f"add {moved} {kind}")
        if self.chance(0.5):
            self.insert(stage, str(k))
        attach = f"alter table {table.name} attach partition {name} for values in ({k})"
        self.random.choice([self.run, self.later])(attach)

    def detach_partition(self, table):
        if parts := self.session.sql(PARTS, table.name):
            name, parent, bound, _ = self.random.choice(parts)
            self.run(f"alter table {parent} detach partition {name}")
            if self.chance(0.4):
                self.later(f"delete from {name} where {self.some_rows()}")
            if self.chance(0.7):
                self.later(f"alter table {parent} attach partition {name} {bound}")

    def drop_partition(self, table):
        if parts := self.session.sql(PARTS, table.name)[1:]:
            self.run(f"drop table {self.random.choice(parts)[0]}")
