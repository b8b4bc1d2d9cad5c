//! How a feature gets its view into `report()`.

use std::sync::Mutex;

#[derive(Clone, Copy)]
pub struct List {
    /// Also its key in the JSON.
    pub view: &'static str,
    /// An `ORDER BY` clause, or nothing for the view's own order.
    pub order: &'static str,
    pub limit: usize,
    /// Whether it reads `past::in_view`, and so belongs in the report of a span too.
    pub is_history: bool,
    /// A JSON pointer to SQL text in a row that `Viewer::query` has not filtered.
    pub query: Option<&'static str>,
}

static LISTS: Mutex<Vec<List>> = Mutex::new(Vec::new());

/// For the time of preloading.
pub fn add(list: List) {
    if let Ok(mut lists) = LISTS.lock() {
        lists.push(list);
    }
}

pub fn all() -> Vec<List> {
    LISTS.lock().map(|lists| lists.clone()).unwrap_or_default()
}
