//! Every built-in workload renders, at both ends of each argument's range, to scripts that parse.

use pglockext_load::WORKLOADS;
use pglockext_load::argument::Kind;
use pglockext_load::workload::{Error, Program};
use pglockext_script::Script;
use serde_json::{Value, json};

fn render(name: &str, arguments: &Value) -> Result<(Program, Value), Error> {
    let workload = WORKLOADS.iter().find(|workload| workload.name == name).unwrap();
    let mut arguments = arguments.as_object().unwrap().clone();
    Ok((workload.render(&mut arguments)?, arguments.into()))
}

fn ends(kind: Kind) -> [Value; 2] {
    match kind {
        Kind::Boolean => [json!(false), json!(true)],
        Kind::Integer(min, max) | Kind::OptionalInteger(min, max) => [json!(min), json!(max)],
        Kind::Interval(min, max) | Kind::Real(min, max) => [json!(min), json!(max)],
        Kind::Choice(words) => [json!(words.first()), json!(words.last())],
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
        Err(Error::Refused(_))
    ));
    assert!(render("deadlocks", &json!({"clients": 3, "cycle": 3})).is_ok());
}
