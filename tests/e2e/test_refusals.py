"""Settings that do not fit their table: each names its cause, and stops no other table."""

import pytest

TABLES = """create table t(id int primary key, f float8, note text); create table bare(n int);
            create view v as select 1 as id;
            create table hit(id int primary key) partition by list(id);
            create table mid partition of hit default partition by list(id);
            create table leaf partition of mid default;
            create table good(id int primary key); insert into good values (1)"""

CASES = {
    "excluded_key": ("t", {"exclude": ["id"]}, 'column "id" is excluded, but its key needs it'),
    "cluster_by_a_float": ("t", {"cluster_by": ["f"]}, 'cannot cluster by column "f"'),
    "cluster_by_nothing": ("t", {"cluster_by": ["F"]}, 'names column "F"'),
    "partition_by_nothing": ("t", {"partition_by": "day"}, 'names column "day"'),
    "rename_nothing": ("t", {"rename": {"nope": "x"}}, '"rename" names column "nope"'),
    "retype_nothing": ("t", {"types": {"nope": "STRING"}}, '"types" names column "nope"'),
    "text_as_a_watermark": ("t", {"capture": "watermark", "watermark": "note"}, "for a watermark"),
    "xmin_of_a_view": ("v", {"capture": "xmin", "key": ["id"]}, '"capture: xmin" needs a table'),
    "soft_deletes_of_a_view": ("v", {"deletes": "soft"}, "needs the deletes"),
    "increments_without_a_key": ("bare", {"capture": "xmin"}, "no key to merge"),
    "query_with_twin_columns": ("q", {"query": "select 1 a, 2 a"}, 'two columns named "a"'),
    "where_on_nothing": ("t", {"where": "nope > 0"}, '"nope" does not exist'),
}


@pytest.mark.parametrize("case", CASES)
def test_a_setting_that_does_not_fit_is_named(db, pgbq, bq, case):
    table, override, message = CASES[case]
    db.sql(TABLES)
    pgbq.configure(tables=["public.good", f"public.{table}"])
    pgbq.override(table, **override)
    assert message in pgbq.fails("run", "--once")
    assert bq.table(f"public_{table}") is None
    pgbq.assert_equal("good")


def test_a_pattern_cannot_leave_out_a_partition(db, pgbq):
    db.sql(TABLES)
    pgbq.configure(tables=["public.hit", "!public.leaf"])
    assert 'hold back its partition "leaf"' in pgbq.fails("run", "--once")


def test_a_partition_can_be_replicated_without_its_table(db, pgbq, bq, mode):
    db.sql(TABLES + "; insert into hit values (1)")
    pgbq.configure(tables=["public.mid"])
    pgbq.once()
    db.sql("insert into hit values (2)")
    pgbq.sync("mid")
    assert bq.table("public_hit") is None


@pytest.mark.encoding("SQL_ASCII")
def test_a_name_in_no_known_encoding_is_refused(db, pgbq):
    db.sql("do $$begin execute format('create table t(id int primary key, %%I int)',"
           " convert_from('\\x6ee9', 'SQL_ASCII')); end$$", ())
    assert "Rename it in ASCII or UTF-8" in pgbq.fails("run", "--once")


def test_a_publication_of_all_tables_is_not_taken_over_for_its_name(db, pgbq):
    db.sql(TABLES)
    db.admin(f"create publication {pgbq.name} for all tables")
    assert "is not pgbq's own" in pgbq.once(expect=78).log
    assert db.sql("select pubname from pg_publication") == [(pgbq.name,)]
