//! Start-up, shutdown and reset. Nothing that goes wrong with the files may stop the server.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pglockext_archive::folder::{self, Folder};
use pglockext_archive::ids::LastIds;
use pglockext_archive::series::Series;

use super::writer::Writer;
use super::{feeds, lasting, path, settings, status};
use crate::pg::{clock, report, startup};
use crate::sql::error::{Code, Error, Result};
use crate::store::history::{log, slices};

/// In the postmaster, also after a crash. It reads a few small files, however long the history is.
pub(super) fn start() {
    let Ok(status) = status::get() else { return };
    status.started_at.store(clock::now(), Relaxed);
    startup::on_clean_shutdown(shut_down);
    let mut ids = LastIds::read(path());
    let has_files = || Folder::open(path()).is_ok_and(|folder| !folder.files.is_empty());
    let is_other =
        ids.as_ref().is_some_and(|it| it.system_identifier != startup::system_identifier());
    // Tools that copy the data directory themselves take our files along.
    // On 14, the label is also there after a crash during an exclusive backup.
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    let is_backup = !HAS_STARTED.swap(true, Relaxed) && Path::new("backup_label").exists();
    if (is_other || is_backup) && (ids.take().is_some() || has_files()) {
        let failure = erase_all().err().map(|error| format!("It could not be removed: {error}."));
        report::log(
            "pglockext discards a history that was copied from another server",
            failure.as_deref(),
        );
    }
    let without_file =
        if ids.is_none() && has_files() { LastIds::bound_by_clock(clock::now()) } else { 0 };
    for (series, id) in Series::ALL.into_iter().zip(&status.ids_at_start) {
        id.store(ids.as_ref().map_or(without_file, |ids| ids.bound(series)), Relaxed);
    }
    log::start_after(
        [Series::WAITS, Series::DEADLOCKS, Series::STORIES, Series::INCIDENTS, Series::CAUSES]
            .map(id_at_start),
    );
    _ = log::FAILURES.change(|ring| ring.start_after(id_at_start(Series::FAILURES)));
    _ = slices::SEALED.change(|ring| ring.start_after(id_at_start(Series::SECONDS)));
    _ = slices::LATE_IDS.change(|ring| ring.start_after(id_at_start(Series::LATE_IDS)));
    slices::publish(&[], &[]);
    if settings::limits().bytes > 0 {
        status.damaged_records.store(lasting::restore() + u64::from(without_file > 0), Relaxed);
        // Before any id is given out. The writer syncs the file, and reports a failure.
        _ = last_ids(false).write(path(), false);
    }
}

/// The series' ids go on from here.
pub fn id_at_start(series: Series) -> u64 {
    let place = Series::ALL.iter().position(|&it| it == series);
    status::get().ok().zip(place).map_or(0, |(status, at)| status.ids_at_start[at].load(Relaxed))
}

pub(super) fn last_ids(is_final: bool) -> LastIds {
    let last = |feed: &feeds::Feed| (feed.last_id)().max(id_at_start(feed.series));
    LastIds {
        system_identifier: startup::system_identifier(),
        is_final,
        last: feeds::all().iter().map(|feed| (feed.series.name.into(), last(feed))).collect(),
    }
}

/// In the postmaster, when all others have gone: the waits that the shutdown ended are there by then.
fn shut_down() {
    slices::seal_all();
    Writer::default().round(true);
}

/// Load runs stay, as they do in memory.
pub fn reset() -> Result<()> {
    log::reset()?;
    slices::clear()?;
    status::get()?.resets.fetch_add(1, Relaxed);
    erase_history().map_err(|error| {
        Error::new(
            Code::ERRCODE_IO_ERROR,
            format!("could not remove the history in \"{}\": {error}", path().display()),
            "The history in memory is gone. Mend the disk, and call reset() again.",
        )
    })
}

pub(super) fn erase_history() -> io::Result<()> {
    Folder::open(path())?.remove(|file| file.series != Series::RUNS)?;
    lasting::remove_all()
}

/// All but the files of a newer format.
pub(super) fn erase_all() -> io::Result<()> {
    Folder::open(path())?.remove(|_| true)?;
    lasting::remove_all()?;
    folder::remove_file(&LastIds::path(path()))
}
