//! Values on their way out to SQL.

use std::borrow::Cow;
use std::rc::Rc;

use pgrx::pg_sys::{self, Datum, Oid};

use super::error::{Error, Result};
use crate::pg::clock::Timestamp;
use crate::pg::text;

/// A `timestamptz`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time(pub Timestamp);

/// An `xid`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Xid(pub u32);

/// An `interval` in microseconds, with 30 days to a month. It saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval(pub i64);

impl Interval {
    pub(super) fn from_server(interval: &pg_sys::Interval) -> Self {
        let days = i64::from(interval.month) * 30 + i64::from(interval.day);
        Self(days.saturating_mul(86_400_000_000).saturating_add(interval.time))
    }
}

/// The column's declared type decides the representation: an `Int` fills any integer or `oid`
/// column, and `Text` any column whose type can read it, such as `name`, `inet` or `jsonb`.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Null,
    Void,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Cow<'a, str>),
    Time(Time),
    Xid(Xid),
    Interval(Interval),
    Array(Vec<Value<'a>>),
}

macro_rules! into_value {
    ($($rust:ty, |$it:pat_param| $value:expr;)*) => {$(
        impl<'a> From<$rust> for Value<'a> {
            fn from($it: $rust) -> Self {
                $value
            }
        }
    )*};
}

into_value! {
    (), |()| Value::Void;
    bool, |it| Value::Bool(it);
    u16, |it| Value::Int(it.into());
    i32, |it| Value::Int(it.into());
    u32, |it| Value::Int(it.into());
    i64, |it| Value::Int(it);
    u64, |it| Value::Int(i64::try_from(it).unwrap_or(i64::MAX));
    usize, |it| Value::Int(i64::try_from(it).unwrap_or(i64::MAX));
    f64, |it| Value::Float(it);
    &'a str, |it| Value::Text(it.into());
    &'a String, |it| Value::Text(it.into());
    String, |it| Value::Text(it.into());
    Cow<'a, str>, |it| Value::Text(it);
    Rc<str>, |it| Value::Text(String::from(&*it).into());
    &serde_json::Value, |it| Value::Text(it.to_string().into());
    Time, |it| Value::Time(it);
    Xid, |it| Value::Xid(it);
    Interval, |it| Value::Interval(it);
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> From<Vec<T>> for Value<'a> {
    fn from(values: Vec<T>) -> Self {
        Value::Array(values.into_iter().map(Into::into).collect())
    }
}

impl Value<'_> {
    /// The value as `sql_type`, in the current memory context; `None` for NULL.
    pub(super) fn datum(self, sql_type: Oid) -> Result<Option<Datum>> {
        Ok(Some(match (self, sql_type) {
            (Self::Null, _) => return Ok(None),
            (Self::Void, pg_sys::VOIDOID) => Datum::from(0),
            (Self::Bool(it), pg_sys::BOOLOID) => Datum::from(it),
            (Self::Int(it), pg_sys::INT8OID) | (Self::Time(Time(it)), pg_sys::TIMESTAMPTZOID) => {
                it.into()
            }
            (Self::Int(it), pg_sys::INT4OID) => {
                (it.clamp(i32::MIN.into(), i32::MAX.into()) as i32).into()
            }
            (Self::Int(it), pg_sys::OIDOID) => (it as u32).into(),
            (Self::Float(it), pg_sys::FLOAT8OID) => it.to_bits().into(),
            (Self::Xid(Xid(it)), pg_sys::XIDOID) => it.into(),
            (Self::Interval(Interval(time)), pg_sys::INTERVALOID) => interval(time),
            (Self::Text(it), _) => from_text(&it, sql_type)?,
            (Self::Array(items), _) => array(items, sql_type)?,
            _ => return Err(wrong_type(sql_type)),
        }))
    }
}

fn wrong_type(sql_type: Oid) -> Error {
    Error::definition_mismatch(format!("a result cannot be of type {}", sql_type.to_u32()))
}

fn interval(time: i64) -> Datum {
    // SAFETY: the allocation has the size of what is written to it.
    unsafe {
        let interval = pg_sys::palloc(size_of::<pg_sys::Interval>()).cast::<pg_sys::Interval>();
        interval.write(pg_sys::Interval { time, day: 0, month: 0 });
        interval.into()
    }
}

/// Input functions are named by OID, since a lookup in pg_type could wait.
fn from_text(value: &str, sql_type: Oid) -> Result<Datum> {
    let input = match sql_type {
        pg_sys::TEXTOID => {
            let bytes = text::encode(value);
            let length = i32::try_from(bytes.len()).unwrap_or(i32::MAX);
            // SAFETY: `length` bytes are there to be copied.
            return Ok(
                unsafe { pg_sys::cstring_to_text_with_len(bytes.as_ptr().cast(), length) }.into()
            );
        }
        pg_sys::NAMEOID => pg_sys::F_NAMEIN,
        pg_sys::CHAROID => pg_sys::F_CHARIN,
        pg_sys::INETOID => pg_sys::F_INET_IN,
        pg_sys::JSONBOID => pg_sys::F_JSONB_IN,
        _ => return Err(wrong_type(sql_type)),
    };
    let value = text::to_c_string(value);
    // SAFETY: the string is terminated, and these functions neither keep nor change it.
    Ok(unsafe {
        pg_sys::OidInputFunctionCall(input.into(), value.as_ptr().cast_mut(), sql_type, -1)
    })
}

fn array(items: Vec<Value<'_>>, sql_type: Oid) -> Result<Datum> {
    let (item_type, length, align) = match sql_type {
        pg_sys::INT4ARRAYOID => (pg_sys::INT4OID, 4, pg_sys::TYPALIGN_INT),
        pg_sys::OIDARRAYOID => (pg_sys::OIDOID, 4, pg_sys::TYPALIGN_INT),
        pg_sys::INT8ARRAYOID => (pg_sys::INT8OID, 8, pg_sys::TYPALIGN_DOUBLE),
        pg_sys::FLOAT8ARRAYOID => (pg_sys::FLOAT8OID, 8, pg_sys::TYPALIGN_DOUBLE),
        pg_sys::TEXTARRAYOID => (pg_sys::TEXTOID, -1, pg_sys::TYPALIGN_INT),
        _ => return Err(wrong_type(sql_type)),
    };
    let items = items.into_iter().map(|item| item.datum(item_type)).collect::<Result<Vec<_>>>()?;
    let mut nulls: Vec<bool> = items.iter().map(Option::is_none).collect();
    let mut datums: Vec<Datum> = items.iter().map(|item| item.unwrap_or(Datum::from(0))).collect();
    let (mut count, mut lower_bound) = (items.len() as i32, 1);
    // SAFETY: both vectors have `count` items of the type described.
    let array = unsafe {
        pg_sys::construct_md_array(
            datums.as_mut_ptr(),
            nulls.as_mut_ptr(),
            1,
            &mut count,
            &mut lower_bound,
            item_type,
            length,
            length > 0,
            align as _,
        )
    };
    Ok(array.into())
}
