//! The result of a set-returning function, filled by column name.

use pgrx::pg_sys::{self, Datum, Oid};

use super::error::{Code, Error, Result};
use super::value::Value;
use crate::pg::{catalog, protocol, tuples};

struct Column {
    name: Vec<u8>,
    sql_type: Oid,
    is_set: bool,
}

pub struct Rows {
    store: *mut pg_sys::Tuplestorestate,
    description: pg_sys::TupleDesc,
    /// Emptied after each row, so that memory does not grow with the result.
    row_memory: pg_sys::MemoryContext,
    columns: Vec<Column>,
    values: Vec<Datum>,
    nulls: Vec<bool>,
    /// The names in the order that the last row set them, which spares most searches.
    order: Vec<(&'static str, Option<usize>)>,
}

/// One row under construction.
pub struct Row<'a> {
    rows: &'a mut Rows,
    sets: usize,
    error: Option<Error>,
}

impl Rows {
    /// # Safety
    /// `call` is the server's current call of a function, and outlives the result.
    pub(super) unsafe fn new(call: pg_sys::FunctionCallInfo) -> Result<Self> {
        let materialize = pg_sys::SetFunctionReturnMode::SFRM_Materialize;
        // SAFETY: this is the server's protocol for materialized results. The store and its
        // description are made in the query's context, where the executor expects them.
        unsafe {
            let result = (*call).resultinfo.cast::<pg_sys::ReturnSetInfo>().as_mut();
            let result = result
                .filter(|it| it.type_ == pg_sys::NodeTag::T_ReturnSetInfo)
                .filter(|it| {
                    it.allowedModes & materialize as i32 != 0 && !it.expectedDesc.is_null()
                })
                .ok_or_else(no_set_allowed)?;
            let random = pg_sys::SetFunctionReturnMode::SFRM_Materialize_Random as i32;
            let caller = pg_sys::MemoryContextSwitchTo((*result.econtext).ecxt_per_query_memory);
            result.returnMode = materialize;
            result.setDesc = pg_sys::CreateTupleDescCopy(result.expectedDesc);
            result.setResult = pg_sys::tuplestore_begin_heap(
                result.allowedModes & random != 0,
                false,
                pg_sys::work_mem,
            );
            pg_sys::MemoryContextSwitchTo(caller);

            let column = |attribute: &pg_sys::FormData_pg_attribute| Column {
                name: catalog::name_bytes(&attribute.attname),
                sql_type: attribute.atttypid,
                is_set: false,
            };
            let columns: Vec<Column> =
                tuples::attributes(result.setDesc).iter().map(column).collect();
            Ok(Self {
                store: result.setResult,
                description: result.setDesc,
                row_memory: pg_sys::AllocSetContextCreateInternal(
                    caller,
                    c"pglockext row".as_ptr(),
                    0,
                    pg_sys::ALLOCSET_DEFAULT_INITSIZE as usize,
                    pg_sys::ALLOCSET_DEFAULT_MAXSIZE as usize,
                ),
                values: vec![Datum::from(0); columns.len()],
                nulls: vec![true; columns.len()],
                columns,
                order: Vec::new(),
            })
        }
    }

    /// Adds a row to a result of one column, whose name is up to the caller's query.
    pub fn push_only<'v>(&mut self, value: impl Into<Value<'v>>) -> Result<()> {
        self.columns.first_mut().into_iter().for_each(|column| column.name.clear());
        self.push(|row| row.set("", value))
    }

    /// Adds a row. `fill` must set every declared column, if only to NULL. Names that are not
    /// declared are ignored, so that a newer library serves an older installation.
    ///
    /// Hold no lock across this: it can write a file and raise.
    pub fn push(&mut self, fill: impl FnOnce(&mut Row<'_>)) -> Result<()> {
        protocol::assert_may_wait();
        pgrx::check_for_interrupts!();
        let mut row = Row { rows: self, sets: 0, error: None };
        fill(&mut row);
        row.error.map_or(Ok(()), Err)?;
        for column in &mut self.columns {
            if !std::mem::take(&mut column.is_set) {
                let name = String::from_utf8_lossy(&column.name);
                return Err(Error::definition_mismatch(format!("column \"{name}\" is not known")));
            }
        }
        // SAFETY: there is a value of the declared type for each column, which the store copies.
        unsafe {
            let (values, nulls) = (self.values.as_mut_ptr(), self.nulls.as_mut_ptr());
            pg_sys::tuplestore_putvalues(self.store, self.description, values, nulls);
            pg_sys::MemoryContextReset(self.row_memory);
        }
        Ok(())
    }

    fn position(&mut self, turn: usize, name: &'static str) -> Option<usize> {
        match self.order.get(turn) {
            Some(&(last, position)) if std::ptr::eq(last, name) => position,
            _ => {
                let position =
                    self.columns.iter().position(|column| column.name == name.as_bytes());
                self.order.truncate(turn);
                self.order.push((name, position));
                position
            }
        }
    }
}

impl Row<'_> {
    pub fn set<'v>(&mut self, name: &'static str, value: impl Into<Value<'v>>) {
        self.set_value(name, value.into());
    }

    fn set_value(&mut self, name: &'static str, value: Value<'_>) {
        self.sets += 1;
        let Some(position) = self.rows.position(self.sets - 1, name) else { return };
        let column = &mut self.rows.columns[position];
        column.is_set = true;
        // SAFETY: both contexts outlive this call. After an error the server picks its own.
        let datum = unsafe {
            let caller = pg_sys::MemoryContextSwitchTo(self.rows.row_memory);
            let datum = value.datum(column.sql_type);
            pg_sys::MemoryContextSwitchTo(caller);
            datum
        };
        match datum {
            Ok(datum) => {
                self.rows.nulls[position] = datum.is_none();
                self.rows.values[position] = datum.unwrap_or(Datum::from(0));
            }
            Err(error) => {
                self.error = Some(error.with_detail(format!("The column is \"{name}\".")))
            }
        }
    }
}

fn no_set_allowed() -> Error {
    Error::new(
        Code::ERRCODE_FEATURE_NOT_SUPPORTED,
        "set-valued function called in context that cannot accept a set",
        "Call it in the FROM clause.",
    )
}
