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

#[test]
fn a_ddl_queue_needs_a_victim_at_the_same_time_and_no_timeout() {
    let with = |outcome: &str, victim_started: u64| {
        let on_table = |pid, mode, started| {
            json!({"relid": 9, "locktype": "relation", "pid": pid, "blocker_pid": pid - 1, "mode": mode,
                   "started": started, "wait_time": 1000, "outcome": outcome})
        };
        names(
            json!({"waits": [on_table(2, "AccessExclusiveLock", 0), on_table(3, "AccessShareLock", victim_started)]}),
        )
    };
    assert_eq!(with("granted", 500), ["ddl_queue"]);
    assert_eq!(with("statement_timeout", 500), ["ddl_queue"]);
    assert!(with("lock_timeout", 500).is_empty());
    assert!(with("granted", 5000).is_empty());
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
    assert!(with(100)[0].remedy.contains("pglockext.row_queue"));
}

#[test]
fn a_sweep_gets_one_finding_but_each_real_database_its_own() {
    let in_databases = |prefix: &str| {
        let table = |dbid: u64| {
            json!({"dbid": dbid, "datname": format!("{prefix}{dbid}"), "relid": 20_000, "root_relid": 20_000,
                   "root_relation_name": "public.t", "eligible": 900, "row_waits": 900, "row_wait_time": dbid})
        };
        let found = findings(json!({"relations": [table(2), table(3)]}));
        found.iter().map(|finding| finding.place.dbid).collect::<Vec<_>>()
    };
    assert_eq!(in_databases("pglockext_load_"), [3]);
    assert_eq!(in_databases("shop"), [3, 2]);
}
