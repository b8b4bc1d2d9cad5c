//! Every built-in workload renders, at both ends of each argument's range, to scripts that parse.

use pglockext_load::WORKLOADS;
use pglockext_load::argument::ArgumentKind;
use pglockext_load::workload::{Program, WorkloadError};
use pglockext_script::Script;
use serde_json::{Value, json};

fn render(name: &str, arguments: &Value) -> Result<(Program, Value), WorkloadError> {
    let workload = WORKLOADS.iter().find(|workload| workload.name == name).unwrap();
    let mut arguments = arguments.as_object().unwrap().clone();
    Ok((workload.render(&mut arguments)?, arguments.into()))
}

fn ends(kind: ArgumentKind) -> [Value; 2] {
    match kind {
        ArgumentKind::Boolean => [json!(false), json!(true)],
        ArgumentKind::Integer(min, max) | ArgumentKind::OptionalInteger(min, max) => {
            [json!(min), json!(max)]
        }
        ArgumentKind::Interval(min, max) | ArgumentKind::Real(min, max) => [json!(min), json!(max)],
        ArgumentKind::Choice(words) => [json!(words.first()), json!(words.last())],
    }
}

#[test]
fn every_workload_gives_valid_scripts() {
    for (workload, end) in WORKLOADS.iter().flat_map(|workload| [(workload, 0), (workload, 1)]) {
        let mut arguments = json!({"clients": 100, "duration": 3000});
        for argument in workload.arguments {
            arguments[argument.name] = ends(argument.kind)[end].clone();
        }
        let (program, _) = render(workload.name, &arguments).unwrap();
        assert!(program.relations > 0 && program.setup.unwrap().contains("CREATE TABLE"));
        for text in [Some(program.client), program.warm_up, program.holder].into_iter().flatten() {
            let script =
                Script::parse(&text, &[]).unwrap_or_else(|error| panic!("{error}: {text}"));
            assert!(!script.statements().is_empty(), "{text}");
            assert!(!program.prepared || script.check_preparable().is_ok(), "{text}");
        }
    }
}

#[test]
fn the_number_of_partitions_defaults_to_the_study_s() {
    for (query, expected) in [("join", 10), ("count", 100)] {
        let arguments = json!({"clients": 1, "partitions": null, "query": query});
        let (program, arguments) = render("partitions", &arguments).unwrap();
        assert_eq!(arguments["partitions"], expected);
        assert_eq!(program.setup.unwrap().matches("PARTITION OF").count(), expected);
    }
}

#[test]
fn a_ring_needs_enough_clients() {
    assert!(matches!(
        render("deadlocks", &json!({"clients": 2, "cycle": 3})),
        Err(WorkloadError::Refused(_))
    ));
    assert!(render("deadlocks", &json!({"clients": 3, "cycle": 3})).is_ok());
}
