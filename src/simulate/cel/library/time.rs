//! The functions on timestamps and durations.

use jiff::civil::DateTime;

use super::function::{Evaluated, Function, Val, function, no_overload, text};
use crate::simulate::duration::{HOUR, MINUTE, SECOND};

const OF_DATE: &[&str] = &["timestamp.() int", "timestamp.(string) int"];
const OF_TIME: &[&str] = &["timestamp.() int", "timestamp.(string) int", "duration.() int"];

pub const FUNCTIONS: &[Function] = &[
    function("getFullYear", OF_DATE, |args, _| part(args, |time| time.year())),
    function("getMonth", OF_DATE, |args, _| part(args, |time| time.month() - 1)),
    function("getDate", OF_DATE, |args, _| part(args, |time| time.day())),
    function("getDayOfMonth", OF_DATE, |args, _| part(args, |time| time.day() - 1)),
    function("getDayOfYear", OF_DATE, |args, _| part(args, |time| time.day_of_year() - 1)),
    function("getDayOfWeek", OF_DATE, |args, _| part(args, |time| time.weekday().to_sunday_zero_offset())),
    function("getHours", OF_TIME, |args, _| count_or_part(args, HOUR, |time| time.hour())),
    function("getMinutes", OF_TIME, |args, _| count_or_part(args, MINUTE, |time| time.minute())),
    function("getSeconds", OF_TIME, |args, _| count_or_part(args, SECOND, |time| time.second())),
    function("getMilliseconds", OF_TIME, |args, _| count_or_part(args, SECOND / 1000, |time| time.millisecond())),
];

fn part<'a, N: Into<i64>>(args: &[Val], read: fn(DateTime) -> N) -> Evaluated<'a> {
    let Val::Timestamp(time) = args[0] else { return no_overload() };
    let offset = if args.len() > 1 { time.offset_in(text(args, 1)?)? } else { 0 };
    Ok(Val::Int(read(time.at_offset(offset)?).into()))
}

fn count_or_part<'a, N: Into<i64>>(args: &[Val], unit: i64, read: fn(DateTime) -> N) -> Evaluated<'a> {
    match args {
        [Val::Duration(nanos)] => Ok(Val::Int(nanos / unit)),
        _ => part(args, read),
    }
}

pub fn seconds_in(nanos: i64) -> f64 {
    (nanos / SECOND) as f64 + (nanos % SECOND) as f64 / 1e9
}
