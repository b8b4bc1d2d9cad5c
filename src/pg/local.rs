//! Statics of one backend.

/// A static of one backend. Its contents are `Cell`s, since hooks re-enter each other.
pub struct Local<T>(T);

// SAFETY: the server runs all our code in a backend's only thread. A signal handler reaches only
// those that it alone uses, that are single words, or that nothing changes while it acts.
unsafe impl<T> Sync for Local<T> {}

impl<T> Local<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }
}

impl<T> std::ops::Deref for Local<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Declares statics of one backend, each a `Cell` or an array of them.
macro_rules! locals {
    () => {};
    ($(#[$doc:meta])* static $name:ident: [$item:ty; $len:expr] = $value:expr; $($rest:tt)*) => {
        $(#[$doc])*
        static $name: $crate::pg::local::Local<[std::cell::Cell<$item>; $len]> =
            $crate::pg::local::Local::new([const { std::cell::Cell::new($value) }; $len]);
        $crate::pg::local::locals!($($rest)*);
    };
    ($(#[$doc:meta])* static $name:ident: $item:ty = $value:expr; $($rest:tt)*) => {
        $(#[$doc])*
        static $name: $crate::pg::local::Local<std::cell::Cell<$item>> =
            $crate::pg::local::Local::new(std::cell::Cell::new($value));
        $crate::pg::local::locals!($($rest)*);
    };
}
pub(crate) use locals;
