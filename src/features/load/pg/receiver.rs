//! Takes a statement's rows in place of a client. It converts every value to text, as the server
//! would to send it, since that work can fetch and lock TOAST data.

use std::ffi::c_int;

use pgrx::{pg_guard, pg_sys};

use crate::pg::text;

/// What a statement returned.
#[derive(Default)]
pub struct QueryOutput {
    pub row_count: u64,
    /// Column names and values, if they were asked for.
    pub last_row: Vec<(String, Option<String>)>,
}

#[repr(C)]
pub struct Receiver {
    /// First, so that the server's pointer to it is a pointer to the whole.
    base: pg_sys::DestReceiver,
    row_memory: pg_sys::MemoryContext,
    converters: Vec<pg_sys::FmgrInfo>,
    keeps_row: bool,
    pub output: QueryOutput,
}

impl Receiver {
    /// # Safety
    /// `row_memory` is a context for the receiver alone, and outlives it.
    pub unsafe fn new(row_memory: pg_sys::MemoryContext) -> Self {
        let base = pg_sys::DestReceiver {
            receiveSlot: Some(receive),
            rStartup: Some(start),
            rShutdown: Some(ignore),
            rDestroy: Some(ignore),
            mydest: pg_sys::CommandDest::DestNone,
        };
        Self {
            base,
            row_memory,
            converters: Vec::new(),
            keeps_row: false,
            output: QueryOutput::default(),
        }
    }

    /// Forgets the previous statement's rows.
    pub fn open(&mut self, keeps_row: bool) -> *mut pg_sys::DestReceiver {
        self.keeps_row = keeps_row;
        self.output = QueryOutput::default();
        std::ptr::from_mut(self).cast()
    }
}

unsafe extern "C-unwind" fn ignore(_: *mut pg_sys::DestReceiver) {}

#[pg_guard]
unsafe extern "C-unwind" fn start(
    receiver: *mut pg_sys::DestReceiver,
    _operation: c_int,
    columns: pg_sys::TupleDesc,
) {
    // SAFETY: the server passes back the pointer from `open`, with the descriptor of the rows to come.
    unsafe {
        let receiver = &mut *receiver.cast::<Receiver>();
        receiver.converters.clear();
        receiver.converters.resize_with((*columns).natts as usize, Default::default);
        receiver.output.last_row.clear();
        for (number, converter) in (1..).zip(&mut receiver.converters) {
            let (mut function, mut is_varlena) = (pg_sys::InvalidOid, false);
            pg_sys::getTypeOutputInfo(
                pg_sys::SPI_gettypeid(columns, number),
                &mut function,
                &mut is_varlena,
            );
            pg_sys::fmgr_info(function, converter);
            if receiver.keeps_row {
                let name = text::from_c_string(pg_sys::SPI_fname(columns, number));
                receiver.output.last_row.push((name.unwrap_or_default(), None));
            }
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn receive(
    slot: *mut pg_sys::TupleTableSlot,
    receiver: *mut pg_sys::DestReceiver,
) -> bool {
    // SAFETY: as in `start`; the slot has one value for each converter once it is deformed.
    unsafe {
        let receiver = &mut *receiver.cast::<Receiver>();
        let count = receiver.converters.len() as c_int;
        if c_int::from((*slot).tts_nvalid) < count {
            pg_sys::slot_getsomeattrs_int(slot, count);
        }
        let outer = pg_sys::CurrentMemoryContext;
        pg_sys::CurrentMemoryContext = receiver.row_memory;
        for (index, converter) in receiver.converters.iter_mut().enumerate() {
            let value = match *(*slot).tts_isnull.add(index) {
                true => std::ptr::null_mut(),
                false => pg_sys::OutputFunctionCall(converter, *(*slot).tts_values.add(index)),
            };
            if let Some((_, kept)) = receiver.output.last_row.get_mut(index) {
                *kept = text::from_c_string(value);
            }
        }
        pg_sys::CurrentMemoryContext = outer;
        pg_sys::MemoryContextReset(receiver.row_memory);
        receiver.output.row_count += 1;
    }
    true
}
