//! What the processes of one run share: its plan, and the board on which they coordinate.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Acquire};

use pglockext_core::Oid;
use pglockext_load::fault::Fault;
use pglockext_load::latency::BUCKETS;
use pglockext_load::tally::RunTally;
use pglockext_load::workload::Program;
use pglockext_lockfree::mailbox::Mailbox;
use pglockext_script::{self as script, Script};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use zerocopy::FromZeros;

use super::pg::area::{Area, AreaHandle};
use super::pg::peer::Peer;

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub program: Program,
    pub variables: Map<String, Value>,
    /// The caller's, for the clients alone.
    pub settings: Vec<(String, String)>,
    pub clients: usize,
    /// Nanoseconds.
    pub duration: u64,
    pub seed: i64,
    pub caller: Caller,
    /// The database to create, if the program has a set-up.
    pub scratch: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Caller {
    pub role: Oid,
    pub database: Oid,
    pub pid: i32,
    pub proc_number: usize,
}

impl Plan {
    pub fn compile(&self, text: &str) -> Result<Script, Fault> {
        let given = self.variables.iter().map(|(name, value)| (name.clone(), script_value(value)));
        let script = Script::parse(text, &given.collect::<Vec<_>>()).map_err(script_fault)?;
        if self.program.prepared {
            script.check_preparable().map_err(script_fault)?;
        }
        Ok(script)
    }

    /// How many workers run at once, besides the runner.
    pub fn workers(&self) -> usize {
        self.clients + usize::from(self.program.holder.is_some())
    }
}

fn script_value(json: &Value) -> script::ScriptValue {
    match (json, json.as_i64()) {
        (_, Some(integer)) => script::ScriptValue::Int(integer),
        (Value::Null, _) => script::ScriptValue::Null,
        (Value::Bool(flag), _) => script::ScriptValue::Bool(*flag),
        (Value::String(text), _) => script::ScriptValue::Text(text.clone()),
        (other, _) => script::ScriptValue::Text(other.to_string()),
    }
}

pub fn script_fault(error: script::ScriptError) -> Fault {
    Fault::of_script(error.sqlstate(), &error.to_string(), &error.hint)
}

/// What a worker does. Each job has its own seat.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Job {
    CreateDatabase,
    SetUp,
    Holder,
    Client(usize),
}

impl Job {
    const HELPERS: [Self; 3] = [Self::CreateDatabase, Self::SetUp, Self::Holder];

    pub fn seat_number(self) -> usize {
        match self {
            Self::CreateDatabase => 0,
            Self::SetUp => 1,
            Self::Holder => 2,
            Self::Client(id) => Self::HELPERS.len() + id,
        }
    }

    pub fn at_seat(number: usize) -> Self {
        Self::HELPERS
            .get(number)
            .copied()
            .unwrap_or_else(|| Self::Client(number - Self::HELPERS.len()))
    }
}

/// Times are on the monotonic clock, and 0 until they are set.
#[derive(FromZeros)]
pub struct Common {
    /// The start of the measured period. The runner sets it.
    pub start: AtomicU64,
    /// The OID of the scratch database.
    pub database: AtomicU32,
    pub latencies: [AtomicU64; BUCKETS],
}

/// One worker's part of the board, on cache lines of its own.
#[derive(FromZeros)]
#[repr(C, align(128))]
pub struct ClientSeat {
    /// When to begin no more transactions. The runner sets it, and the worker all the rest.
    pub stop: AtomicU64,
    /// The number of its `PGPROC`, plus one.
    pub proc_number: AtomicUsize,
    pub warm_up_start: AtomicU64,
    pub ready: AtomicBool,
    pub transactions: AtomicU64,
    /// A [`Report`], as its last act.
    pub report: Mailbox,
}

impl ClientSeat {
    pub fn peer(&self) -> Option<Peer> {
        Peer::at(self.proc_number.load(Acquire).checked_sub(1)?)
    }

    pub fn must_stop(&self, now: u64) -> bool {
        (1..=now).contains(&self.stop.load(Acquire))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// `None` if the worker was ended.
    pub tally: Option<RunTally>,
    pub failure: Option<Fault>,
}

pub struct Board {
    pub area: Area<Common, ClientSeat>,
    pub plan: Plan,
}

impl Board {
    /// `None` if the server has no more dynamic shared memory segments.
    pub fn create(plan: Plan) -> Option<Self> {
        let seats = Job::Client(plan.clients).seat_number();
        Some(Self { area: Area::create(seats, &serde_json::to_vec(&plan).ok()?)?, plan })
    }

    /// `None` if the run is over.
    pub fn attach(handle: AreaHandle) -> Option<Self> {
        let area = Area::attach(handle)?;
        Some(Self { plan: serde_json::from_slice(area.payload()).ok()?, area })
    }

    pub fn common(&self) -> &Common {
        self.area.header()
    }

    pub fn seat(&self, job: Job) -> &ClientSeat {
        &self.area.items()[job.seat_number()]
    }

    pub fn client_seats(&self) -> &[ClientSeat] {
        &self.area.items()[Job::Client(0).seat_number()..]
    }
}
