//! How much the disk keeps.

use pglockext_archive::SECOND;
use pglockext_archive::appender::DiskLimits;
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

use crate::pg::process::global;

const DAY: i32 = 86_400;

static RETENTION: GucSetting<i32> = GucSetting::<i32>::new(7 * DAY);
static DISK_SIZE: GucSetting<i32> = GucSetting::<i32>::new(64 << 10);

#[allow(unsafe_code)]
pub fn limits() -> DiskLimits {
    DiskLimits {
        bytes: u64::from(DISK_SIZE.get().unsigned_abs()) << 10,
        retention: i64::from(RETENTION.get()) * SECOND,
        syncs: global!(enableFsync),
    }
}

pub fn define() {
    GucRegistry::define_int_guc(
        c"pglockext.history_retention",
        c"Sets how long the history is kept on disk.",
        c"It goes sooner if it does not fit pglockext.history_disk_size.",
        &RETENTION,
        1,
        3650 * DAY,
        GucContext::Sighup,
        GucFlags::UNIT_S,
    );
    GucRegistry::define_int_guc(
        c"pglockext.history_disk_size",
        c"Sets the most disk space that the history takes.",
        c"0 keeps nothing on disk, and removes what is there.",
        &DISK_SIZE,
        0,
        4 << 20,
        GucContext::Sighup,
        GucFlags::UNIT_KB,
    );
}
