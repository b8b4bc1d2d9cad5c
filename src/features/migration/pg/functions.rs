//! Which functions a script may run.

use pglockext_core::Oid;
use pglockext_core::tag::FIRST_USER_OID;
use pgrx::pg_sys;

use crate::pg::text;

/// Volatile functions of the server that change nothing, or nothing that outlasts a rollback.
const HARMLESS_BUILT_IN: &str = "array_sample array_shuffle clock_timestamp current_query currval \
    gen_random_uuid lastval pg_database_size pg_indexes_size pg_is_in_recovery pg_lock_status \
    pg_notify pg_partition_ancestors pg_partition_tree pg_relation_size pg_sleep pg_table_size \
    pg_total_relation_size random random_normal set_config timeofday uuidv4 uuidv7";
/// The same for the modules that come with the server, by their symbols.
const HARMLESS_SYMBOLS: &str = "file_fdw_validator pg_gen_salt pg_gen_salt_rounds pg_random_bytes \
    pg_random_uuid plpgsql_call_handler plpgsql_inline_handler plpgsql_validator \
    postgres_fdw_validator uuid_generate_v1 uuid_generate_v1mc uuid_generate_v4";
/// Functions of these types only hand the server a table of callbacks.
const HANDLER_TYPES: [pg_sys::Oid; 4] = [
    pg_sys::INDEX_AM_HANDLEROID,
    pg_sys::TABLE_AM_HANDLEROID,
    pg_sys::TSM_HANDLEROID,
    pg_sys::FDW_HANDLEROID,
];

pub enum FunctionEffect {
    Harmless,
    MovesSequence,
    /// One of the server's that may do what no rollback undoes, but changes no table's definition.
    Lasting,
    Unknown {
        is_volatile: bool,
    },
}

pub fn name(function: Oid) -> String {
    // SAFETY: a transaction is open, and the name is null or terminated.
    unsafe { text::from_c_string(pg_sys::get_func_name(function.into())) }.unwrap_or_default()
}

/// That the script calls a function of its own stable proves nothing.
pub fn effect(function: Oid, is_redefined: bool) -> FunctionEffect {
    let is_in = |list: &str, name: &str| list.split(' ').any(|listed| listed == name);
    // SAFETY: a transaction is open, and the tuple is read before it is released.
    unsafe {
        let cache = pg_sys::SysCacheIdentifier::PROCOID as _;
        let tuple = pg_sys::SearchSysCache1(cache, function.into());
        if tuple.is_null() {
            return FunctionEffect::Unknown { is_volatile: false };
        }
        let row = &*pg_sys::GETSTRUCT(tuple).cast::<pg_sys::FormData_pg_proc>();
        let language = text::from_c_string(pg_sys::get_language_name(row.prolang, true));
        let symbol = || {
            let source =
                pg_sys::SysCacheGetAttr(cache, tuple, pg_sys::Anum_pg_proc_prosrc as _, &mut false);
            text::from_c_string(pg_sys::text_to_cstring(source.cast_mut_ptr())).unwrap_or_default()
        };
        let is_volatile = row.provolatile as u8 == pg_sys::PROVOLATILE_VOLATILE;
        let effect = match language.as_deref() {
            // Whatever these do passes the guards in turn.
            Some("sql" | "plpgsql") => FunctionEffect::Harmless,
            Some("c" | "internal") if !is_redefined => match function < FIRST_USER_OID {
                _ if !is_volatile || HANDLER_TYPES.contains(&row.prorettype) => {
                    FunctionEffect::Harmless
                }
                _ if is_in(HARMLESS_SYMBOLS, &symbol()) => FunctionEffect::Harmless,
                true if is_in(HARMLESS_BUILT_IN, &name(function)) => FunctionEffect::Harmless,
                true if name(function) == "nextval" => FunctionEffect::MovesSequence,
                true => FunctionEffect::Lasting,
                false => FunctionEffect::Unknown { is_volatile },
            },
            _ => FunctionEffect::Unknown { is_volatile },
        };
        pg_sys::ReleaseSysCache(tuple);
        effect
    }
}
