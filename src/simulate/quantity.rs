//! Resource quantities, such as `1.5Gi` and `250m` (`resource.ParseQuantity`).

const NANO: i32 = -9;
const ONE: i128 = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    pub nanos: i128,
    /// The power of ten, while the server holds the amount as an int64 times that power. Only then is it an integer.
    scale: Option<i32>,
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl From<i64> for Quantity {
    fn from(number: i64) -> Self {
        Self::new(i128::from(number) * ONE, Some(0))
    }
}

impl Quantity {
    /// None if the text is not a quantity, or has more than 29 digits before the decimal point.
    pub fn parse(text: &str) -> Option<Self> {
        QuantityText::parse(text)?.value()
    }

    /// `self + factor * other`, or None on overflow.
    pub fn add_multiple(self, factor: i128, other: Self) -> Option<Self> {
        let nanos = self.nanos.checked_add(other.nanos.checked_mul(factor)?)?;
        let scale = self.scale.zip(other.scale).map(|(own, others)| match (self.nanos, other.nanos) {
            (_, 0) => own,
            (0, _) => others,
            _ => own.min(others),
        });
        Some(Self::new(nanos, scale))
    }

    fn new(nanos: i128, scale: Option<i32>) -> Self {
        let fits = |scale: &i32| power_of_ten(scale - NANO).is_some_and(|unit| i64::try_from(nanos / unit).is_ok());
        Self { nanos, scale: scale.filter(fits) }
    }

    pub fn integer(self) -> Option<i64> {
        self.scale.filter(|scale| *scale >= 0).and_then(|_| i64::try_from(self.nanos / ONE).ok())
    }

    pub fn float(self) -> f64 {
        let scale = self.scale.unwrap_or(NANO);
        let (digits, power) =
            ((self.nanos / 10_i128.pow((scale - NANO) as u32)) as f64, 10_i128.pow(scale.unsigned_abs()));
        digits * if scale < 0 { 1.0 / power as f64 } else { power as f64 }
    }
}

fn power_of_ten(exponent: i32) -> Option<i128> {
    10_i128.checked_pow(exponent.try_into().ok()?)
}

/// A quantity split into its parts, which is valid however large it is.
pub struct QuantityText<'t> {
    is_negative: bool,
    whole: &'t str,
    fraction: &'t str,
    suffix: Suffix,
}

enum Suffix {
    PowerOfTen(i32),
    PowerOfTwo(u32),
}

impl<'t> QuantityText<'t> {
    pub fn parse(text: &'t str) -> Option<Self> {
        let digits = |text: &'t str| text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let (whole, rest) = digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), digits);
        let place = |names: &[&str]| names.iter().position(|name| *name == rest);
        let suffix = if let Some(place) = place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
            Suffix::PowerOfTen(NANO + 3 * place as i32)
        } else if let Some(place) = place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
            Suffix::PowerOfTwo(10 + 10 * place as u32)
        } else {
            Suffix::PowerOfTen(rest.strip_prefix(['e', 'E'])?.parse::<i64>().ok()? as i32)
        };
        let has_digits = !whole.is_empty() || !fraction.is_empty();
        let written =
            Self { is_negative: text.starts_with('-'), whole: whole.trim_start_matches('0'), fraction, suffix };
        // Only the server's fast path takes a missing number for zero.
        (has_digits || !text.is_empty() && written.is_compact()).then_some(written)
    }

    /// Whether the server reads it into an int64 and a power of ten.
    fn is_compact(&self) -> bool {
        let (whole, fraction) = (self.whole.len().max(1), self.fraction.len());
        match self.suffix {
            Suffix::PowerOfTen(power) => whole + fraction <= 18 && i64::from(power) - fraction as i64 >= NANO.into(),
            Suffix::PowerOfTwo(power) => fraction == 0 && whole + power as usize * 3 / 10 <= 14,
        }
    }

    /// Rounded away from zero to whole nanos. None if that takes more than an `i128`.
    pub fn value(&self) -> Option<Quantity> {
        let digits: i128 = format!("0{}{}", self.whole, self.fraction).parse().ok()?;
        let (digits, exponent) = match self.suffix {
            Suffix::PowerOfTen(power) => (digits, power),
            Suffix::PowerOfTwo(power) => (digits.checked_mul(1 << power)?, 0),
        };
        let scale = exponent.checked_sub(i32::try_from(self.fraction.len()).ok()?)?;
        let shift = scale.checked_sub(NANO)?;
        let mut nanos = match shift {
            0.. => digits.checked_mul(power_of_ten(shift)?)?,
            _ => digits.unsigned_abs().div_ceil(power_of_ten(-shift).unwrap_or(i128::MAX).unsigned_abs()) as i128,
        };
        if matches!(self.suffix, Suffix::PowerOfTwo(_)) {
            nanos = nanos.min(i128::from(i64::MAX) * ONE);
        }
        Some(Quantity::new(if self.is_negative { -nanos } else { nanos }, self.is_compact().then_some(scale)))
    }
}
