//! Shapes of data that are hard to arrange on a server.

use pglockext_report::{html, text};
use serde_json::{Value, json};

fn document(lists: Value) -> Value {
    let mut document =
        json!({"server": {}, "summary": {}, "info": {}, "lock_table": {}, "totals": {}});
    document.as_object_mut().unwrap().extend(lists.as_object().unwrap().clone());
    document
}

fn page(lists: Value) -> String {
    html(&document(lists)).unwrap()
}

fn waiter(pid: u64, parent: u64, depth: u64, behind: u64) -> Value {
    json!({"pid": pid, "parent_pid": parent, "depth": depth, "waiters": behind, "wait_reason": "row", "object": "row"})
}

fn run(clients: u64, rows: u64, tps: f64) -> Value {
    json!({"scenario": "hot_rows", "state": "done", "clients": clients, "tps": tps, "transactions": 10,
           "waits": 10 * clients, "params": {"rows": rows, "seed": clients}})
}

#[test]
fn rows_of_nulls_render() {
    let views = "blockers wait_chains wait_tree fastpath_groups fastpath_backends strong_locks predicate_locks \
                 stat_statements tables stat_locks wait_history incidents deadlocks load_runs";
    let nulls = document(views.split_whitespace().map(|view| (view, json!([{}]))).collect());
    assert!(text(&nulls).contains("Latest load runs"));
    let page = html(&nulls).unwrap();
    assert!(page.contains("Latest load runs") && !page.contains("NaN") && !page.contains("inf%"));
}

#[test]
fn a_crowd_is_one_node_and_a_long_chain_is_cut() {
    let root = |behind: u64| std::iter::once(json!({"pid": 1, "depth": 0, "waiters": behind}));
    let crowd = page(
        json!({"wait_chains": Vec::from_iter(root(900).chain((2..902).map(|pid| waiter(pid, 1, 1, 0))))}),
    );
    assert!(crowd.contains("pid 2 and 899 more"));

    let links = (2..902).map(|pid| waiter(pid, pid - 1, pid - 1, 901 - pid));
    let chain = page(json!({"wait_chains": Vec::from_iter(root(900).chain(links))}));
    assert!(chain.contains("pid 4<") && !chain.contains("pid 5<") && chain.contains(">897 more<"));
}

#[test]
fn a_prepared_transaction_is_a_root() {
    let child = json!({"pid": 7, "parent_gid": "lost-1", "depth": 1});
    let page = page(json!({"wait_chains": [{"gid": "lost-1", "depth": 0}, child]}));
    assert!(page.find("prepared lost-1").unwrap() < page.find("pid 7").unwrap());
}

#[test]
fn a_sweep_has_a_curve_for_each_other_argument_and_uses_the_latest_run() {
    let runs = [
        (1, 1, 500.0),
        (2, 1, 400.0),
        (4, 1, 250.0),
        (1, 9, 600.0),
        (4, 9, 600.0),
        (4, 1, 77777.0),
    ];
    let page = page(json!({"load_runs": runs.map(|(clients, rows, tps)| run(clients, rows, tps))}));
    assert!(
        page.contains("by clients") && page.contains("</i>rows=1") && page.contains("</i>rows=9")
    );
    assert!(page.contains("Lock waits per transaction"));
    assert!(page.contains(r#"cx="33.3%" cy="33.3%" r="3"><title>400<"#));
    assert!(!page.contains("<title>77,777"));
}

#[test]
fn repeats_of_one_run_are_no_sweep() {
    assert!(!page(json!({"load_runs": [run(1, 1, 5.0), run(1, 1, 6.0)]})).contains("Load sweeps"));
}

#[test]
fn the_timeline_runs_from_the_first_event_to_now() {
    let incident = |age, duration| json!({"relation_name": "t", "age": age, "duration": duration, "ended_at": "x"});
    let page = page(json!({"incidents": [incident(1000, 500), incident(4000, 1000)]}));
    assert!(
        page.contains("left: 75.0%; width: 12.5%") && page.contains("left: 0.0%; width: 25.0%")
    );
    assert!(page.contains("4.0 s ago"));
}
