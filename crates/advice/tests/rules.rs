//! The edges of the rules. test/server/test_advice_*.py has each one on a real server.

use pglockext_advice::{Finding, advise};
use serde_json::{Value, json};

fn findings(mut evidence: Value) -> Vec<Finding> {
    evidence["server"] = json!({"major": 17, "dbid": 1, "fastpath_groups": 1});
    advise(&serde_json::from_value(evidence).unwrap())
}

fn names(evidence: Value) -> Vec<&'static str> {
    findings(evidence).iter().map(|finding| finding.finding).collect()
}

/// A table of another database, whose names the reader cannot see, with 20 indexes of which the last misses.
fn indexed(table: u32, uses: u64, misses: u64) -> Vec<Value> {
    let member = |n: u32| {
        json!({"dbid": 2, "relid": table + n, "root_relid": table, "relkind": if n == 0 { "r" } else { "i" },
               "eligible": uses, "missed_group_full": if n == 20 { misses } else { 0 }})
    };
    (0..=20).map(member).collect()
}

#[test]
fn misses_must_recur_and_be_a_share() {
    let with = |table, uses, misses| names(json!({"relations": indexed(table, uses, misses)}));
    assert_eq!(with(20_000, 20, 20), ["too_many_indexes"]);
    assert!(with(20_000, 19, 19).is_empty());
    assert!(with(20_000, 1_000_000, 20).is_empty());
    assert!(with(1259, 20, 20).is_empty(), "nobody can change a catalog");
}

#[test]
fn many_like_findings_are_cut_to_the_worst() {
    let tables =
        (1..=30).flat_map(|n| indexed(20_000 + 100 * n, 100 * u64::from(n), 100 * u64::from(n)));
    let found = findings(json!({"relations": Vec::from_iter(tables)}));
    assert_eq!(found.len(), 20);
    assert_eq!(found[0].subject, "relation with OID 23000");
}

/// A root that held a table for three seconds, with `more` on top.
fn stall(more: Value) -> Value {
    let mut cause = json!({"relid": 9, "locktype": "relation", "mode": "AccessShareLock",
                           "is_stall": true, "longest_wait": 3000, "time_lost": 9000});
    cause.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    cause
}

#[test]
fn a_cause_has_one_finding() {
    let with = |more| names(json!({"causes": [stall(more)]}));
    let (idle, queued) = ("IdleInTransaction", json!({"waited": 3000}));
    assert!(with(json!({})).is_empty(), "a busy reader that only DDL waits for");
    assert_eq!(with(json!({"queued": queued})), ["ddl_queue"]);
    assert_eq!(with(json!({"queued": queued, "root_kind": idle})), ["ddl_queue"]);
    assert!(with(json!({"queued": {"waited": 200}})).is_empty(), "lock_timeout ended it");
    assert_eq!(with(json!({"root_kind": idle})), ["idle_in_transaction"]);
    assert_eq!(
        with(json!({"mode": "AccessExclusiveLock", "queued": queued})),
        ["long_exclusive_lock"]
    );
}

#[test]
fn a_long_hold_gets_the_gentler_form_unless_it_is_that() {
    let remedy = |query: &str| {
        let cause = stall(json!({"mode": "AccessExclusiveLock", "root": {"query": query}}));
        findings(json!({"causes": [cause]})).remove(0).remedy
    };
    assert!(remedy("/* x */ Alter TABLE t ALTER c SET NOT NULL").contains("IS NOT NULL"));
    assert!(remedy("ALTER TABLE t ADD CHECK (c > 0)").contains("NOT VALID"));
    assert!(remedy("ALTER TABLE t ADD CHECK (c > 0) NOT VALID").contains("commit at once"));
    assert!(remedy("ALTER TABLE t ADD c text DEFAULT 'unique'").contains("commit at once"));
}

#[test]
fn all_findings_name_the_largest_size() {
    let mut relations = [indexed(20_000, 20, 20), indexed(30_000, 20, 20)].concat();
    (relations[20]["needed_size"], relations[41]["needed_size"]) = (json!(512), json!(128));
    let found = findings(json!({"relations": relations}));
    let sql = "ALTER SYSTEM SET max_locks_per_transaction = 512;";
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.remedy_sql.as_deref())), [Some(sql); 2]);
}

#[test]
fn the_cure_for_deadlocks_depends_on_what_was_locked() {
    let remedy = |locktype: &str, tables: [u32; 2]| {
        let member = |id, relid| json!({"deadlock_id": id, "relid": relid, "locktype": locktype});
        let members = [1, 2].map(|id| tables.map(|relid| member(id, relid))).concat();
        findings(json!({"deadlocks": members})).remove(0).remedy
    };
    assert!(remedy("relation", [9, 9]).contains("strongest table lock first"));
    assert!(remedy("transactionid", [9, 9]).contains("ORDER BY"));
    assert!(remedy("transactionid", [8, 9]).contains("same order"));
    assert!(remedy("advisory", [0, 0]).contains("order of their keys"));
}

#[test]
fn rare_row_waits_on_a_busy_table_are_not_hot() {
    let with = |uses: u64| {
        findings(
            json!({"relations": [{"relid": 20_000, "root_relid": 20_000, "eligible": uses, "row_waits": 900}]}),
        )
    };
    assert!(with(1_000_000).is_empty());
    assert_eq!(with(900)[0].remedy_sql, None);
    assert!(with(100)[0].remedy.contains("before it is durable"));
}
