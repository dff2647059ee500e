//! Timestamps, read as Go reads them.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;

use crate::simulate::cel::error::EvalError;
use crate::simulate::duration::SECOND;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// The years 1 to 9999, in seconds since the epoch.
const RANGE: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

#[derive(Clone, Copy, Debug)]
pub struct Timestamp {
    seconds: i64,
    subsecond_nanos: i32,
    /// Seconds east of UTC, as written. Only `string()` shows it.
    offset: i32,
}

impl Timestamp {
    pub fn from_seconds(seconds: i64) -> Result<Self, EvalError> {
        Self { seconds, subsecond_nanos: 0, offset: 0 }.shifted(0)
    }

    /// Reads RFC 3339, with Go's tolerance for a one-digit hour and a decimal comma.
    pub fn parse(text: &str) -> Option<Self> {
        let (date, rest) = text.split_once('T')?;
        let (time, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
        let (time, fraction) = time.split_once(['.', ',']).unwrap_or((time, "0"));
        let is_fraction = !fraction.is_empty() && fraction.bytes().all(|digit| digit.is_ascii_digit());
        if time.len() < "0:00:00".len() || !is_fraction {
            return None;
        }
        let [hour, minute, second] = numbers(&format!("{time:0>8}"), ':', [2, 2, 2])?;
        let subsecond_nanos = format!("{fraction:0<9.9}").parse().ok()?;
        let offset = match zone {
            "Z" => 0,
            _ => {
                let [hours, minutes] = numbers(&zone[1..], ':', [2, 2]).filter(|[h, m]| *h <= 24 && *m <= 60)?;
                let sign = [("+", 1), ("-", -1)].into_iter().find(|(sign, _)| zone.starts_with(sign))?.1;
                sign * (i32::from(hours) * 3600 + i32::from(minutes) * 60)
            }
        };
        let time = Time::new(hour as i8, minute as i8, second as i8, 0).ok()?;
        let seconds = calendar_day(date)?.to_datetime(time).duration_since(EPOCH).as_secs() - i64::from(offset);
        Some(Self { seconds, subsecond_nanos, offset })
    }

    pub fn seconds(self) -> i64 {
        self.seconds
    }

    pub fn nanos(self) -> i128 {
        i128::from(self.seconds) * i128::from(SECOND) + i128::from(self.subsecond_nanos)
    }

    pub fn is_earliest(self) -> bool {
        self.seconds == *RANGE.start() && self.subsecond_nanos == 0
    }

    pub fn shifted(self, nanos: i128) -> Result<Self, EvalError> {
        let total = self.nanos() + nanos;
        let seconds = i64::try_from(total.div_euclid(SECOND.into())).ok().filter(|seconds| RANGE.contains(seconds));
        let seconds = seconds.ok_or_else(|| EvalError::error("timestamp overflow"))?;
        Ok(Self { seconds, subsecond_nanos: total.rem_euclid(SECOND.into()) as i32, ..self })
    }

    pub fn to_text(self) -> Result<String, EvalError> {
        let (sign, minutes) = (if self.offset < 0 { '-' } else { '+' }, self.offset.abs() / 60);
        let zone = if minutes == 0 { "Z".into() } else { format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60) };
        Ok(format!("{}{zone}", self.at_offset(self.offset.into())?))
    }

    pub fn at_offset(self, offset: i64) -> Result<DateTime, EvalError> {
        let since_epoch = SignedDuration::new(self.seconds + offset, self.subsecond_nanos);
        EPOCH.checked_add(since_epoch).map_err(|_| EvalError::unknown("a local time is past the year 9999"))
    }

    /// The offset of a zone such as `Europe/Oslo` or `-05:30` at this moment.
    pub fn offset_in(self, zone: &str) -> Result<i64, EvalError> {
        if let Some((hours, minutes)) = zone.split_once(':') {
            let parsed = hours.parse::<i32>().ok().zip(minutes.parse::<i32>().ok());
            let (hours, minutes) = parsed.ok_or_else(|| EvalError::about("invalid time zone offset", zone))?;
            let minutes = if zone.starts_with('-') { -i64::from(minutes) } else { minutes.into() };
            return Ok((i64::from(hours) * 60 + minutes) * 60);
        }
        if matches!(zone, "" | "UTC") {
            return Ok(0);
        }
        // The server's zone database may hold names that this machine's does not. Go's lookup minds case.
        let rules = TimeZone::get(zone).ok().filter(|rules| rules.iana_name() == Some(zone));
        let found = rules.zip(jiff::Timestamp::from_second(self.seconds).ok());
        let (rules, moment) = found.ok_or_else(|| EvalError::unknown("a time zone is not known on this machine"))?;
        Ok(rules.to_offset(moment).seconds().into())
    }
}

/// Groups of digits of fixed widths.
fn numbers<const N: usize>(text: &str, separator: char, widths: [usize; N]) -> Option<[i16; N]> {
    let mut groups = text.split(separator);
    let mut numbers = [0; N];
    for (number, width) in numbers.iter_mut().zip(widths) {
        let digits = groups.next().filter(|group| group.len() == width && group.bytes().all(|b| b.is_ascii_digit()))?;
        *number = digits.parse().ok()?;
    }
    groups.next().is_none().then_some(numbers)
}

fn calendar_day(text: &str) -> Option<Date> {
    let [year, month, day] = numbers(text, '-', [4, 2, 2])?;
    Date::new(year, month as i8, day as i8).ok()
}

pub fn stored_date(text: &str) -> Result<Timestamp, EvalError> {
    let day = calendar_day(text).ok_or_else(|| EvalError::about("Invalid date formatted string", text))?;
    Ok(Timestamp { seconds: DateTime::from(day).duration_since(EPOCH).as_secs(), subsecond_nanos: 0, offset: 0 })
}

/// Beside RFC 3339, the server reads a time with no zone as UTC, and empty text as the epoch.
pub fn stored_date_time(text: &str) -> Result<Timestamp, EvalError> {
    let time = Timestamp::parse(if text.is_empty() { "1970-01-01T00:00:00Z" } else { text });
    time.or_else(|| Timestamp::parse(&format!("{text}Z")))
        .ok_or_else(|| EvalError::about("Invalid date-time formatted string", text))
}
