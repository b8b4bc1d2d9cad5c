//! The settings of the hook and its statistics.

#![allow(unsafe_code)]

use pglockext_archive::events::TextRule;
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};

#[derive(Clone, Copy, PartialEq, Eq, PostgresGucEnum)]
pub enum Track {
    #[name = c"none"]
    None,
    #[name = c"top"]
    Top,
    #[name = c"all"]
    All,
}

#[derive(Clone, Copy, PartialEq, Eq, PostgresGucEnum)]
enum SavedText {
    #[name = c"off"]
    Off,
    #[name = c"normalized"]
    Normalized,
    #[name = c"full"]
    Full,
}

static SAVE_QUERY_TEXT: GucSetting<SavedText> = GucSetting::<SavedText>::new(SavedText::Normalized);
static TRACK: GucSetting<Track> = GucSetting::<Track>::new(Track::Top);
static TRACK_QUERY_TEXT: GucSetting<bool> = GucSetting::<bool>::new(true);
pub static MAX_STATEMENTS: GucSetting<i32> = GucSetting::<i32>::new(5000);
pub static MAX_RELATIONS: GucSetting<i32> = GucSetting::<i32>::new(16_000);
pub static SAVE: GucSetting<bool> = GucSetting::<bool>::new(true);

const MIN_ENTRIES: i32 = 100;
const MAX_ENTRIES: i32 = 1_000_000;

// Every statement reads the next three, so they skip the thread check of `GucSetting::get`.

#[inline]
pub fn tracks(track: Track) -> bool {
    // SAFETY: only this thread writes the value, which is the variant's position.
    unsafe { *TRACK.as_ptr() == track as i32 }
}

#[inline]
pub fn tracks_query_text() -> bool {
    // SAFETY: only this thread writes the value.
    unsafe { *TRACK_QUERY_TEXT.as_ptr() }
}

/// Whether any text outlives its statement.
#[inline]
pub fn saves_text() -> bool {
    // SAFETY: only this thread writes the value, which is the variant's position.
    unsafe { *SAVE_QUERY_TEXT.as_ptr() != SavedText::Off as i32 }
}

#[inline]
pub fn keeps_examples() -> bool {
    tracks_query_text() && saves_text()
}

pub fn text_rule() -> TextRule {
    match SAVE_QUERY_TEXT.get() {
        SavedText::Off => TextRule::Off,
        SavedText::Normalized => TextRule::Normalized,
        SavedText::Full => TextRule::Full,
    }
}

/// Whether text that outlives its statement keeps its constants.
pub fn keeps_constants() -> bool {
    SAVE_QUERY_TEXT.get() == SavedText::Full
}

pub fn define() {
    GucRegistry::define_enum_guc(
        c"pglockext.save_query_text",
        c"Selects how much of a statement's text outlives the statement.",
        c"It applies to example_query, report() and the history on disk. \"normalized\" leaves out constants, and \"off\" all text.",
        &SAVE_QUERY_TEXT,
        GucContext::Suset,
        GucFlags::default(),
    );
    GucRegistry::define_enum_guc(
        c"pglockext.track",
        c"Selects the statements that pglockext.stat_statements counts.",
        c"With \"top\", the locks of nested statements count on the top-level one.",
        &TRACK,
        GucContext::Suset,
        GucFlags::default(),
    );
    GucRegistry::define_bool_guc(
        c"pglockext.track_query_text",
        c"Keeps the text of statements in shared memory.",
        c"pglockext.save_query_text selects how much of it reaches the disk.",
        &TRACK_QUERY_TEXT,
        GucContext::Suset,
        GucFlags::default(),
    );
    for (name, description, setting) in [
        (
            c"pglockext.max_statements",
            c"Sets how many statements have statistics.",
            &MAX_STATEMENTS,
        ),
        (
            c"pglockext.max_relations",
            c"Sets how many relations have statistics and names.",
            &MAX_RELATIONS,
        ),
    ] {
        GucRegistry::define_int_guc(
            name,
            description,
            c"When the table is full, the least useful entries go.",
            setting,
            MIN_ENTRIES,
            MAX_ENTRIES,
            GucContext::Postmaster,
            GucFlags::default(),
        );
    }
    GucRegistry::define_bool_guc(
        c"pglockext.save",
        c"Keeps statistics over a clean restart.",
        c"The history has its own setting, pglockext.history_disk_size.",
        &SAVE,
        GucContext::Sighup,
        GucFlags::default(),
    );
}
