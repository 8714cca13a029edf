"""An excluded column stays out, whatever a migration does to its name or its table."""

import pytest

SECRET = "create table t(id int primary key, v text, pin text)"
ROW = "insert into t values (1, 'a', 'hush')"
SECRETS = f"{SECRET}; {ROW}"
SECRET_PARTS = (f"{SECRET} partition by range(id);"
                f"create table low partition of t for values from (0) to (10); {ROW}")
TAKE_NAME = "alter table t drop v; alter table t rename pin to v"
SWAP = ("alter table t rename v to z; alter table t rename pin to v;"
        "alter table t rename z to pin")
RUN = None

LEAKS = {
    "detached_then_archived": [
        SECRET_PARTS, "alter table t detach partition low", RUN, RUN,
        "create schema archive; alter table low set schema archive"],
    "swapped_out_then_renamed": [
        SECRETS, "alter table t rename to t_old; create table t(like t_old including all)",
        RUN, RUN, "alter table t_old rename to t_bak"],
    "child_disinherited": [
        f"{SECRET}; create table kid() inherits (t); insert into kid values (1, 'a', 'hush')",
        "alter table kid no inherit t"],
    "new_partition_detached": [
        SECRET_PARTS, "create table top partition of t default",
        "insert into t values (11, 'a', 'hush')", "alter table t detach partition top"],
    "detached_while_unlogged": [
        SECRET_PARTS, "alter table t detach partition low; alter table low set unlogged", RUN, RUN,
        RUN, "alter table low set logged"],
    "new_partition_detached_while_unlogged": [
        SECRET_PARTS, "create unlogged table top partition of t default",
        "insert into t values (11, 'a', 'hush')", "alter table t detach partition top", RUN, RUN,
        RUN, "alter table top set logged"],
    "replicated_table_attached": [
        f"{SECRET_PARTS}; create table top(like t including all)",
        "alter table t attach partition top default", "insert into t values (11, 'a', 'hush')"],
    "replicated_table_attached_and_detached": [
        f"{SECRET_PARTS}; create table top(like t including all)",
        "alter table t attach partition top default", "insert into t values (11, 'a', 'hush')",
        "alter table t detach partition top"],
    "replicated_table_attached_and_later_detached": [
        f"{SECRET_PARTS}; create table top(like t including all)",
        "alter table t attach partition top default", RUN, RUN,
        "insert into t values (11, 'a', 'hush')", "alter table t detach partition top", RUN],
    "three_columns_trade_names": [
        SECRETS + "; alter table t add n int",
        "alter table t rename n to z; alter table t rename v to n; alter table t rename pin to v;"
        "alter table t rename z to pin", "insert into t values (2, 'b', 'hush', 0)",
        "alter table t rename pin to z; alter table t rename v to pin; alter table t rename n to v;"
        "alter table t rename z to n"],
    "column_renamed_then_table_restored": [
        SECRETS, "alter table t rename pin to pin_old; alter table t add pin text", RUN,
        "create table n(like t including all); insert into n select * from t;"
        "drop table t; alter table n rename to t"],
    **{f"column_renamed_then_replaced_by_{kind}": [
        SECRETS, "alter table t rename pin to x; alter table t add pin text", RUN,
        "insert into t values (2, 'b', 'hush')",
        f"alter table t drop x, add x {kind}"] for kind in ("text", "varchar")},
    "columns_trade_names_then_table_dropped": [
        SECRETS, SWAP, "insert into t values (2, 'b', 'hush')", "drop table t"],
    "columns_trade_names_then_table_replaced": [
        SECRET_PARTS, SWAP, "insert into t values (2, 'b', 'hush')", f"drop table t; {SECRET}"],
    "columns_trade_names_while_table_is_away": [
        SECRETS, "alter table t rename to away", RUN, "alter table away rename to t", SWAP],
    "column_takes_a_name_then_table_dropped": [
        SECRETS, TAKE_NAME, "insert into t values (2, 'hush')", "drop table t"],
    "column_takes_a_name_and_gives_it_back": [
        SECRETS, "alter table t rename v to z; alter table t rename pin to v",
        "insert into t values (2, 'b', 'hush')",
        "alter table t rename v to pin; alter table t rename z to v"],
    "column_takes_a_name_then_is_dropped": [
        SECRETS, TAKE_NAME, "insert into t values (2, 'hush')", "alter table t drop v"],
}


def leaked(bq):
    return "hush" in bq.everything()


@pytest.mark.parametrize("case", LEAKS)
def test_an_excluded_value_stays_out(db, pgbq, bq, case):
    db.sql(LEAKS[case][0])
    pgbq.override("t", exclude=["pin"], mode="append")
    for step in [RUN, *LEAKS[case][1:], RUN]:
        if step is RUN:
            pgbq.once(expect=None)
        else:
            db.sql(step)
    assert bq.table("public_t") and not leaked(bq)


def test_an_excluded_column_of_a_partitioned_table_stays_out_when_names_are_traded(db, pgbq, bq):
    db.sql(SECRET_PARTS)
    pgbq.configure(poll_interval="1h")
    pgbq.override("t", exclude=["pin"])
    pgbq.start()
    pgbq.sync("t", without=["pin"])
    db.each(SWAP, "insert into t values (2, 'b', 'hush')")
    pgbq.wait(lambda: bq.select("public_t", "id") == [(1,), (2,)], "the row")
    assert not leaked(bq)


def test_a_running_daemon_keeps_it_from_a_partitions_former_name(db, pgbq, bq):
    db.sql(f"{SECRET_PARTS}; create table top(like t including all)")
    pgbq.configure(poll_interval="1h")
    pgbq.override("t", exclude=["pin"])
    pgbq.start()
    db.sql("insert into top values (11, 'a')")
    pgbq.sync("top")
    db.each("alter table t attach partition top default", "insert into t values (12, 'b', 'hush')")
    pgbq.sync("t", without=["pin"])
    assert not leaked(bq)


def test_a_copy_does_not_read_an_excluded_column_under_anothers_name(db, pgbq, bq):
    db.sql(SECRETS.replace(" primary key", ""))
    pgbq.configure(poll_interval="1h")
    pgbq.override("t", exclude=["pin"], schedule="1s", mode="append")
    pgbq.start()
    pgbq.sync("t", without=["pin"])
    db.sql(TAKE_NAME)
    copies = len(bq.rows("public_t"))
    pgbq.wait(lambda: len(bq.rows("public_t")) >= copies + 4, "two more copies")
    assert not leaked(bq)


def test_dropping_an_excluded_column_costs_the_log_nothing(db, pgbq, bq):
    db.sql(SECRETS)
    pgbq.override("t", exclude=["pin"], mode="append")
    pgbq.once()
    db.each("insert into t values (2, 'b', 'hush')", "alter table t drop pin",
            "insert into t values (3, 'c')")
    pgbq.once()
    assert bq.log("public_t", "v") == [("COPY", "a"), ("INSERT", "b"), ("INSERT", "c")]


@pytest.mark.parametrize("migration", [
    "alter table t rename v to v_old; alter table t add v text",
    "alter table t add v2 text; update t set v2 = v; alter table t drop v;"
    "alter table t rename v2 to v"], ids=["rename_and_add", "backfill_and_swap"])
def test_replacing_a_column_does_not_blank_the_log_of_a_table_with_an_exclusion(
        db, pgbq, bq, migration):
    db.sql("create table t(id int primary key, secret text, v text, n int)")
    pgbq.override("t", mode="append", exclude=["secret"])
    pgbq.once()
    db.each("insert into t values (1, 's', 'a', 7)", migration)
    pgbq.once()
    assert ("INSERT", 1, 7) in bq.log("public_t", "id", "n")


def test_dropping_two_columns_outside_include_costs_the_log_nothing(db, pgbq, bq):
    db.sql("create table t(id int primary key, n int, a text, b text)")
    pgbq.override("t", mode="append", include=["id", "n"])
    pgbq.once()
    db.each("alter table t drop a", "insert into t values (1, 7)", "alter table t drop b")
    pgbq.once()
    assert bq.log("public_t", "id", "n") == [("INSERT", 1, 7)]


@pytest.mark.parametrize("where, then", [
    ("region = 'EU'", "alter table t replica identity full"),
    ("email like '%@eu'", "drop table t")], ids=["identity_full", "drop"])
def test_the_key_of_a_row_outside_where_stays_out(db, pgbq, bq, where, then):
    db.sql("create table t(email text primary key, region text);"
           "insert into t values ('a@eu', 'EU'), ('hidden@us', 'US')")
    pgbq.override("t", mode="append", where=where)
    pgbq.once()
    db.each("delete from t where region = 'US'", then)
    pgbq.once()
    assert "hidden@us" not in bq.everything()


def test_a_filtered_log_marks_the_changes_that_it_lost_with_its_table(db, pgbq, bq):
    db.sql("create table t(id int primary key, region text)")
    pgbq.override("t", mode="append", where="region = 'EU'")
    pgbq.once()
    db.each("insert into t values (1, 'EU')", "drop table t")
    pgbq.once()
    assert [(row["op"], row["value"]) for row in bq.rejected()] == [("INSERT", "{}")]
