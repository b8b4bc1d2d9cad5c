//! `why()`: what is stuck, behind whom and what to do, on one screen; and `unblock()`, which does it.

mod blocked;
mod refused;
mod screen;
mod slow;
mod unblock;

use crate::graph::{Actors, Blocker, Snapshot, party, refusals, words};
use crate::lookup::names::Names;
use crate::sql::error::Result;
use crate::sql::{Args, Rows, sql_rows};
use screen::Screen;

pub fn init() {}

sql_rows!(pglockext_why, why);

fn why(args: &Args, rows: &mut Rows) -> Result<()> {
    let (snapshot, actors, names) =
        (Snapshot::take(), Actors::default(), Names::for_current_user());
    let blockers = Blocker::all(&snapshot, &actors);
    let scene = blocked::Situation { snapshot: &snapshot, actors: &actors, blockers: &blockers };
    let mut screen = Screen::new(&names);
    match args.optional("pid")? {
        Some(pid) => for_process(&mut screen, &scene, pid),
        None => for_server(&mut screen, &scene)?,
    }
    screen.lines.iter().try_for_each(|line| rows.push_only(line))
}

fn for_server(screen: &mut Screen, scene: &blocked::Situation) -> Result<()> {
    if let Some(worst) = scene.blockers.iter().find(|it| !scene.is_passing(it)) {
        scene.tell(screen, worst);
    } else if let stuck @ [worst, ..] = &refusals::stuck()[..] {
        refused::tell(screen, worst, stuck);
    } else {
        slow::tell(screen, scene.blockers.first().map(|it| scene.headline(it, screen.names)))?;
    }
    Ok(())
}

fn for_process(screen: &mut Screen, scene: &blocked::Situation, pid: i32) {
    if scene.tell_of(screen, pid) {
        return;
    }
    let stuck = refusals::stuck();
    let holds = |it: &&refusals::RefusedKey| {
        it.holder.as_ref().is_some_and(|it| it.actor.pid() == Some(pid))
    };
    if let Some(key) = stuck.iter().find(holds) {
        return refused::tell(screen, key, &stuck);
    }
    let actor = scene.actors.read(party::process_of(pid));
    let Some(activity) = &actor.activity else {
        return screen.say(&format!("No process of this server has pid {pid}."), 1);
    };
    let who = words::capitalized(&words::who(&actor, screen.names));
    screen.say(&format!("{who} waits for no lock, and nobody waits for it."), 2);
    let state = activity.state.map_or("running", |it| it.name());
    match activity.wait_event_type().zip(activity.wait_event()) {
        Some((class, event)) => {
            screen.say(&format!("It is {state}, and waits for {class}:{event}."), 2)
        }
        None => screen.say(&format!("It is {state}, on the CPU."), 1),
    }
    screen.latest_query("Its query:", &actor);
}
