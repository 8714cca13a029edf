"""What users set on a table survives a new generation, and guards rescued values too."""

import pytest

from harness.sandbox import Refused, generations

TAG = {"names": ["projects/p/locations/us/taxonomies/1/policyTags/2"]}
OTHER_TAG = {"names": ["projects/p/locations/us/taxonomies/1/policyTags/3"]}
BINDINGS = [{"role": "roles/bigquery.dataViewer", "members": ["group:analysts@example.com"]}]


@pytest.fixture
def old(db, pgbq):
    db.sql("create table t(id int primary key, pay text[]); insert into t values (1, '{}')")
    pgbq.once()
    return pgbq.physical("t")


def add_row_policy(bq, table):
    bq.query(f"CREATE ROW ACCESS POLICY few ON `{bq.full_name(table)}`"
             " GRANT TO ('group:analysts@example.com') FILTER USING (id < 10)")
    bq.query(f"CREATE ROW ACCESS POLICY pgbq ON `{bq.full_name(table)}`"
             " GRANT TO ('serviceAccount:caller@sandbox.invalid') FILTER USING (TRUE)")


def tag_column(bq, table, column, tag=TAG, **members):
    fields = [{**field, "policyTags": tag, **members} if field["name"] == column else field
              for field in bq.table(table)["schema"]["fields"]]
    bq.api("PATCH", bq.table_path(table), {"schema": {"fields": fields}})


def tags(bq, table):
    return {field["name"]: field.get("policyTags") for field in bq.table(table)["schema"]["fields"]}


def test_controls_are_carried_to_the_next_generation(db, pgbq, bq, old):
    add_row_policy(bq, old)
    tag_column(bq, old, "pay")
    for table in (old, "public_t"):
        bq.api("POST", bq.table_path(table) + ":setIamPolicy", {"policy": {"bindings": BINDINGS}})
        bq.api("PATCH", bq.table_path(table), {"description": "Ours", "labels": {"team": "data"}})
    db.sql("truncate t; insert into t values (2, '{}')")
    pgbq.once()
    new = pgbq.physical("t")
    assert new != old and [row["id"] for row in bq.dump(new)] == [2]
    policies = bq.table_path(new) + "/rowAccessPolicies"
    assert [policy["filterPredicate"]
            for policy in bq.api("GET", policies)["rowAccessPolicies"]] == ["id < 10", "TRUE"]
    grants = bq.api("POST", policies + "/few:getIamPolicy", {})["bindings"]
    assert grants[0]["members"] == ["group:analysts@example.com"]
    assert tags(bq, new)["pay"] == TAG
    for table in (new, "public_t"):
        assert bq.api("POST", bq.table_path(table) + ":getIamPolicy", {})["bindings"] == BINDINGS
        resource = bq.table(table)
        assert (resource["description"], resource["labels"]["team"]) == ("Ours", "data")


def test_no_row_is_written_where_a_control_could_not_be_carried(db, pgbq, bq, old):
    add_row_policy(bq, old)
    bq.tune(denied=["bigquery.rowAccessPolicies.create"])
    db.sql("truncate t; insert into t values (2, '{hush-new}')")
    pgbq.once(expect=1)
    assert old.split(".")[1] in bq.table("public_t")["view"]["query"]
    assert "hush-new" not in bq.everything()
    bq.heal()
    pgbq.once()
    assert [row["id"] for row in bq.dump(pgbq.physical("t"))] == [2]


def test_a_new_column_leaves_the_tags_in_place(db, pgbq, bq, mode, old):
    tag_column(bq, old, "pay")
    db.sql("alter table t add n int; update t set n = 1")
    pgbq.sync()
    assert tags(bq, pgbq.physical("t"))["pay"] == TAG


def test_a_tagged_value_is_not_rescued_into_an_untagged_column(db, pgbq, bq, mode, old):
    tag_column(bq, old, "pay")
    db.sql("insert into t values (2, '{hush-pay,NULL}')")
    pgbq.once()
    assert 2 in [row["id"] for row in bq.dump(old)]
    assert tags(bq, old)["_pgbq_rescued"] is None and "hush-pay" not in bq.everything()


def test_a_guarded_row_is_not_rejected_into_an_open_table(db, pgbq, bq, mode, old):
    add_row_policy(bq, old)
    fault = bq.fault("append", old.split(".")[1], action="row_errors", value=["hush-pay"],
                     times="forever")
    db.sql("insert into t values (20, '{hush-pay}')")
    pgbq.once()
    assert fault.fired and bq.rejected() and "hush-pay" not in str(bq.rejected())


def test_controls_follow_a_table_that_is_renamed(db, pgbq, bq, old):
    tag_column(bq, old, "pay")
    add_row_policy(bq, old)
    db.sql("alter table t rename pay to wage; alter table t rename to u")
    pgbq.once()
    new = pgbq.physical("u")
    assert tags(bq, new)["pay"] == TAG and pgbq.table("u")["columns"]["wage"] == "wage"
    assert bq.api("GET", bq.table_path(new) + "/rowAccessPolicies")["rowAccessPolicies"]
    assert bq.table(old)


def test_rows_that_are_read_before_a_new_control_is_seen_obey_it(db, pgbq, bq, mode, old):
    tag_column(bq, old, "pay")
    db.sql("insert into t values (2, '{hush,NULL}'), (3, array[repeat('hush', 5000000)])")
    with bq.fault("tables.get", old.split(".")[1], action="delay", seconds=0.5) as fault:
        pgbq.once()
        assert fault.fired
    assert bq.select(pgbq.current("t"), "id") == [(1,), (2,), (3,)]
    assert len(bq.rejected()) == 1 and "hush" not in bq.everything()


def test_nothing_is_guessed_while_the_controls_cannot_be_read(db, pgbq, bq, mode, old):
    bq.tune(denied=["bigquery.rowAccessPolicies.list"])
    db.sql("insert into t values (2, array[repeat('kept', 5000000)])")
    assert "roles/bigquery.dataOwner" in pgbq.once(expect=1).log
    assert bq.rejected() == []
    bq.heal()
    pgbq.once()
    assert [len(row["value"]) for row in bq.rejected()] == [20_000_002]


def test_values_that_were_rescued_before_a_tag_are_hidden_too(db, pgbq, bq, mode, old):
    db.sql("alter table t add a text[], add b text[];"
           "insert into t values (2, '{hush-pay,NULL}', '{hush-a,NULL}', '{open,NULL}')")
    process = pgbq.start()
    pgbq.sync()
    tag_column(bq, old, "pay")
    pgbq.wait_log(process, "newly protected")
    if mode == "merge":
        assert tags(bq, old)["_pgbq_rescued"] == TAG and "hush-pay" in str(bq.dump(old))
    else:
        assert "hush-pay" not in bq.everything()
    process.stop()
    tag_column(bq, old, "a", OTHER_TAG)
    pgbq.once()
    assert "hush-" not in bq.everything()
    assert tags(bq, pgbq.physical("t"))["_pgbq_rescued"] is None
    assert dict(bq.select(pgbq.current("t"), "id", "_pgbq_rescued"))[2] == {
        "pay": {"withheld": True}, "a": {"withheld": True}, "b": "{open,NULL}"}


def test_rescued_values_do_not_stay_under_a_tag_that_was_replaced(db, pgbq, bq, old):
    db.sql("update t set pay = '{hush,NULL}'")
    pgbq.once()
    for tag in (TAG, OTHER_TAG):
        tag_column(bq, old, "pay", tag)
        pgbq.once()
    assert tags(bq, pgbq.physical("t"))["pay"] == OTHER_TAG and "hush" not in bq.everything()


def test_values_that_were_rejected_before_a_control_leave_only_the_fact(db, pgbq, bq, old):
    bq.fault("append", old.split(".")[1], action="row_errors", column="n", value=13,
             message="Bad: hush", times="forever")
    db.sql("alter table t add n int; insert into t values (2, '{hush}', 13), (3, null, 13),"
           " (4, array[repeat('hush', 5000000)], 0)")
    pgbq.once()
    pgbq.override("t", name="renamed")
    bq.heal()
    pgbq.once()
    old = pgbq.physical("t")
    tag_column(bq, old, "pay")
    assert "_pgbq_rejected" in pgbq.once().log
    assert sorted(row["value"] for row in bq.rejected()) == ["", "", "", '{"id":"3","n":"13"}']
    add_row_policy(bq, old)
    pgbq.once()
    assert [row["value"] for row in bq.rejected()] == ["", "", "", ""]
    assert "hush" not in str(bq.dump("_pgbq_rejected"))


def test_a_derived_key_is_as_protected_as_its_columns(db, pgbq, bq, mode):
    db.sql("create table t(a float8, b int, v text, primary key (a, b));"
           "insert into t values (1, 2, 'x')")
    pgbq.once()
    tag_column(bq, pgbq.physical("t"), "v", OTHER_TAG)
    tag_column(bq, pgbq.physical("t"), "a")
    db.sql("truncate t")
    pgbq.once()
    table = pgbq.physical("t")
    assert tags(bq, table)["_pgbq_key"] == TAG
    tag_column(bq, table, "b", OTHER_TAG)
    db.sql("insert into t values (3, 4, 'hush')")
    assert "strictest" in pgbq.once(expect=1).log and "hush" not in bq.everything()
    tag_column(bq, table, "_pgbq_key", OTHER_TAG, description="")
    pgbq.sync()
    assert tags(bq, table)["_pgbq_key"] == OTHER_TAG


def test_access_that_is_revoked_during_a_rebuild_stays_revoked(db, pgbq, bq, old):
    def grant(name, group, condition):
        bq.query(f"CREATE OR REPLACE ROW ACCESS POLICY {name} ON `{bq.full_name(old)}`"
                 f" GRANT TO ('group:{group}@example.com') FILTER USING ({condition})")

    add_row_policy(bq, old)
    grant("leavers", "leavers", "TRUE")
    bq.api("POST", bq.table_path(old) + ":setIamPolicy", {"policy": {"bindings": BINDINGS}})
    pgbq.command("resync", "public.t")
    with bq.stall(generations("public_t")) as fault:
        process = pgbq.spawn("run", "--once")
        pgbq.wait_fired(fault)
        grant("few", "seniors", "id < 5")
        bq.query(f"DROP ROW ACCESS POLICY leavers ON `{bq.full_name(old)}`")
        bq.api("POST", bq.table_path(old) + ":setIamPolicy", {"policy": {}})
        bq.tune(list_page=1)
    process.wait(0)
    bq.heal()
    new = bq.table_path(pgbq.physical("t"))
    policies = bq.api("GET", new + "/rowAccessPolicies")["rowAccessPolicies"]
    assert [policy["filterPredicate"] for policy in policies] == ["id < 5", "TRUE"]
    assert "seniors" in str(bq.api("POST", new + "/rowAccessPolicies/few:getIamPolicy", {}))
    assert "bindings" not in bq.api("POST", new + ":getIamPolicy", {})


def test_a_control_that_is_set_during_a_rebuild_does_not_wait_for_its_end(db, pgbq, bq, old):
    pgbq.command("resync", "public.t")
    with bq.stall(generations("public_t")) as fault:
        pgbq.start()
        pgbq.wait_fired(fault)
        new = old[:-1] + "2"
        tag_column(bq, old, "pay")
        add_row_policy(bq, old)
        policies = bq.table_path(new) + "/rowAccessPolicies"
        pgbq.wait(lambda: tags(bq, new)["pay"] == TAG
                  and len(bq.api("GET", policies).get("rowAccessPolicies", [])) == 2,
                  "the controls on the new table")
        assert bq.dump(new) == []
    pgbq.wait(lambda: new.split(".")[1] in bq.table("public_t")["view"]["query"], "the switch")
    assert [row["id"] for row in bq.dump(new)] == [1]


def test_a_protected_table_that_is_deleted_is_not_copied_again_unasked(db, pgbq, bq, old):
    tag_column(bq, old, "pay")
    db.sql("update t set pay = '{hush}'")
    pgbq.once()
    bq.api("DELETE", bq.table_path(old))
    assert "is gone with them" in pgbq.once(expect=1).log
    assert "hush" not in bq.everything()
    pgbq.command("resync", "public.t")
    pgbq.sync()


def test_a_table_with_a_key_of_its_own_rejects_no_value_beside_it(db, pgbq, bq):
    db.sql("create table t(id int primary key, v text); insert into t values (1, 'hush')")
    pgbq.override("t", kms_key="projects/keys/locations/us/keyRings/ring/cryptoKeys/key")
    bq.fault("append", generations("public_t"), action="row_errors", value="hush", times="forever")
    pgbq.once()
    assert len(bq.rejected()) == 1 and "hush" not in bq.everything()


def test_a_log_is_not_recovered_from_rows_that_a_policy_hides(db, pgbq, bq):
    db.sql("create table t(id int primary key)")
    pgbq.configure(mode="append")
    daemon = pgbq.start()
    pgbq.sync()
    table = pgbq.physical("t")
    with bq.fault("append", generations("public_t"), action="hang", applied=True) as fault:
        db.sql("insert into t values (1)")
        pgbq.wait_fired(fault)
        daemon.kill()
    bq.query(f"CREATE ROW ACCESS POLICY others ON `{bq.full_name(table)}`"
             " GRANT TO ('group:analysts@example.com') FILTER USING (TRUE)")
    assert "rows that pgbq cannot see" in pgbq.once(expect=1).log
    add_row_policy(bq, table)
    pgbq.once()
    assert bq.log("public_t", "id") == [("INSERT", 1)]


def test_a_tag_that_pgbq_may_not_set_asks_for_the_role(db, pgbq, bq, old):
    tag_column(bq, old, "pay")
    bq.tune(denied=["datacatalog.taxonomies.get"])
    db.sql("truncate t; insert into t values (2, '{hush}')")
    assert "roles/datacatalog.viewer" in pgbq.once(expect=1).log
    assert "hush" not in bq.everything()


@pytest.mark.parametrize("when", ["before", "after", "excluded"])
def test_old_generations_get_no_grace_once_a_column_is_hidden(db, pgbq, bq, old, when):
    pgbq.configure(generation_grace="1h")
    db.sql("update t set pay = '{hush,NULL}'")
    pgbq.once()
    if when == "before":
        tag_column(bq, old, "pay")
    db.sql("truncate t")
    with bq.fault("tables.get", old.split(".")[1], action="delay", seconds=0.5):
        pgbq.once()
    if when == "after":
        tag_column(bq, pgbq.physical("t"), "pay")
    elif when == "excluded":
        pgbq.override("t", exclude=["pay"])
    pgbq.once()
    assert "hush" not in bq.everything()


def test_a_purge_reaches_the_rejects_of_a_dataset_that_the_table_has_left(db, pgbq, bq, old):
    with bq.fault("append", old.split(".")[1], action="row_errors", value=["hush"]):
        db.sql("update t set pay = '{hush}'")
        pgbq.once()
    pgbq.configure(dataset="elsewhere", state_dataset="shop")
    pgbq.once()
    assert "hush" in str(bq.rejected())
    pgbq.override("t", exclude=["pay"])
    pgbq.once()
    assert len(bq.rejected()) == 1 and "hush" not in bq.everything()


@pytest.mark.parametrize("masked", ["NULL", "''"])
def test_a_view_does_not_net_rows_by_a_masked_key(db, pgbq, bq, mode, masked):
    db.sql("create table t(v text); alter table t replica identity full;"
           "insert into t values ('kept'), ('gone')")
    pgbq.once()
    db.sql("delete from t where v = 'gone'")
    pgbq.sync()
    # This is what a reader under a masking rule gets.
    bq.query(f"UPDATE `{bq.full_name(pgbq.physical('t'))}` SET _pgbq_key = {masked} WHERE TRUE")
    with pytest.raises(Refused, match="_pgbq_key is masked"):
        bq.select(pgbq.current("t"), "v")


@pytest.mark.parametrize("applied", [False, True])
@pytest.mark.parametrize("step", ["rescued", "rejected"])
def test_a_purge_that_is_killed_is_finished_later(db, pgbq, bq, mode, old, step, applied):
    with bq.fault("append", old.split(".")[1], action="row_errors", value=["hush"]):
        db.sql("insert into t values (2, '{hush}'), (3, '{hush,NULL}')")
        pgbq.once()
    tag_column(bq, old, "pay")
    db.sql("insert into t values (4, '{hush,NULL}')")
    if step == "rejected":
        fault = bq.fault("append", "_pgbq_rejected", action="hang", applied=applied)
    elif mode == "merge":
        fault = bq.fault("tables.patch", old.split(".")[1], action="hang", applied=applied)
    else:
        fault = bq.fault("jobs.query", sql="^UPDATE", action="hang", applied=applied)
    process = pgbq.spawn("run", "--once")
    pgbq.wait_fired(fault)
    process.kill()
    pgbq.once()
    assert [row["value"] for row in bq.rejected()] == [""]
    assert sorted(row["id"] for row in bq.dump(old)) == [1, 2, 3, 4]
    assert tags(bq, old)["_pgbq_rescued"] == TAG or "hush" not in bq.everything()
