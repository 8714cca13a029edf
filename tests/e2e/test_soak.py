"""A short soak, and the checker's own arithmetic. `make soak` runs the long one."""

import pytest

from harness.host import REPO, pgbq_binary
from soak.checker import Change, compare_changes, count_early_confirmations, parse_witness
from soak.mutants import MUTANTS
from soak.runner import soak


def test_a_short_soak_loses_and_repeats_nothing():
    verdict = soak(pgbq_binary(), seed=1, faults=30)
    assert verdict.clean, verdict
    assert verdict.changes > 100 and verdict.kills >= 9 and verdict.sql_reads > 0


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=list(MUTANTS))
def test_each_mutant_still_changes_the_source(mutant):
    assert mutant.source() != (REPO / mutant.path).read_text()


def test_the_witness_reads_changes_as_the_log_spells_them(db):
    db.sql("create table item(id int primary key, n int); create table tally(id int, n int);"
           "alter table tally replica identity full")
    db.sql("select pg_create_logical_replication_slot(%s, 'test_decoding')", db.name)
    db.sql("""insert into item values (1, 5); update item set n = 6; update item set id = 2;
              delete from item; insert into tally values (1, 1); update tally set n = 2;
              truncate item, tally""")
    changes = parse_witness(db, db.name)
    assert [change[1:] for _, change in changes["public.item"]] == [
        ("INSERT", 1, 5), ("UPDATE", 1, 6), ("DELETE", 1, None), ("INSERT", 2, 6),
        ("DELETE", 2, None), ("TRUNCATE", None, None)]
    assert [change.op for _, change in changes["public.tally"]] == [
        "INSERT", "DELETE", "INSERT", "TRUNCATE"]


def test_the_checker_counts_lost_repeated_and_misplaced_changes():
    a, b, c = (Change(7, "INSERT", n, n) for n in range(3))
    assert compare_changes([a, b, c], [a, b, c]) == (0, 0, 0)
    assert compare_changes([a, b, c], [a, c, c, c]) == (1, 2, 0)
    assert compare_changes([a, b, c], [a, c, b]) == (0, 0, 2)


def test_the_checker_notices_a_slot_ahead_of_bigquery():
    commit_ends = [100, 200, 200]
    assert count_early_confirmations(commit_ends, [(99, 0), (199, 1), (200, 3)]) == 0
    assert count_early_confirmations(commit_ends, [(100, 0), (250, 2)]) == 2
