use std::time::Duration;

/// Go's limit, about 292 years. It also keeps the sum of a duration and a clock reading from overflowing.
const LONGEST: Duration = Duration::from_nanos(i64::MAX.unsigned_abs());

/// Why [`parse_duration`] refused a text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DurationError {
    #[error("{0:?} is not a duration: write numbers with the units h, m, s or ms, such as 90s or 1h30m")]
    Malformed(String),
    #[error("the duration {0:?} is negative")]
    Negative(String),
    #[error("the duration {0:?} is longer than 292 years")]
    TooLong(String),
}

/// Parses a duration in Go's notation, such as `90s` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let malformed = || DurationError::Malformed(text.into());
    // kube's parser reads a lone sign, repeated signs and a unitless zero at the end as zero. Go does not.
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let starts_with_number = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    if unsigned != "0" && !(starts_with_number && unsigned.ends_with(char::is_alphabetic)) {
        return Err(malformed());
    }
    let duration = Duration::from(unsigned.parse::<kube::core::Duration>().map_err(|_| malformed())?);
    if text.starts_with('-') && !duration.is_zero() {
        Err(DurationError::Negative(text.into()))
    } else if duration > LONGEST {
        Err(DurationError::TooLong(text.into()))
    } else {
        Ok(duration)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_notation() {
        for (text, millis) in
            [("0", 0), ("0s", 0), ("-0s", 0), ("250ms", 250), (".5s", 500), ("+2m", 120_000), ("1h30m", 5_400_000)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn says_what_is_wrong() {
        for text in ["", "-", "10", "1d", "1h0", "--1s", "1 s", " 1s", "s", "1e3s", "1h-1m", "infs"] {
            assert_eq!(parse_duration(text), Err(DurationError::Malformed(text.into())));
        }
        assert_eq!(parse_duration("-1s"), Err(DurationError::Negative("-1s".into())));
        assert_eq!(parse_duration("9999999h"), Err(DurationError::TooLong("9999999h".into())));
    }
}
