//! The flags that `run` and `load` share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use osimage_transfer::{AddressPolicy, Converter, Fetcher};

use crate::executor::{RealSources, Services, Settings, SystemClock};
use crate::plan::Timeouts;

/// How long another run's image may sit still between two of its steps before it counts as abandoned.
const OTHER_RUNS_PAUSE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Limits {
    /// How many images to transfer at once
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..), value_name = "N")]
    max_transfers: u16,
    /// Retry a transfer that moves no bytes for this long
    #[arg(long, default_value = "60s", value_parser = positive_duration, value_name = "DURATION")]
    stall_timeout: Duration,
    /// Replace an image that Glance leaves mid-import for this long
    #[arg(long, default_value = "1h", value_parser = positive_duration, value_name = "DURATION")]
    import_timeout: Duration,
    /// Refuse an image that is larger than this once unpacked
    #[arg(long, default_value = "1Ti", value_parser = size, value_name = "SIZE")]
    max_image_size: u64,
    /// Where a qcow2 image is kept while it is converted to raw [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    spool_dir: Option<PathBuf>,
    /// How much the spool may hold; further conversions wait their turn
    #[arg(long, default_value = "20Gi", value_parser = size, value_name = "SIZE")]
    spool_limit: u64,
    /// A PEM file of CA certificates to trust for clouds and sources, in place of the system's
    #[arg(long, value_name = "FILE")]
    default_ca_certs: Option<PathBuf>,
}

/// Where sources may be fetched from.
enum Reach {
    /// The addresses that the policy allows, and no local file.
    Network(AddressPolicy),
    /// Any address and any file, as for a command that the user runs.
    Everything,
}

impl Limits {
    pub fn controller_services(
        &self,
        policy: AddressPolicy,
        default_resync: Duration,
    ) -> anyhow::Result<Arc<Services>> {
        let timeouts = Timeouts { upload: self.stall_timeout, import: self.import_timeout, other_run: None };
        self.services(Reach::Network(policy), default_resync, timeouts)
    }

    /// Nothing stops two runs at once, so an upload that is not this run's may well be alive.
    pub fn local_services(&self) -> anyhow::Result<Arc<Services>> {
        let import = self.import_timeout;
        let timeouts = Timeouts { upload: import, import, other_run: Some(OTHER_RUNS_PAUSE) };
        self.services(Reach::Everything, Duration::ZERO, timeouts)
    }

    fn services(&self, reach: Reach, default_resync: Duration, timeouts: Timeouts) -> anyhow::Result<Arc<Services>> {
        // The file is read once, since it may be a pipe.
        let read = |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let root_ca_pem = self.default_ca_certs.as_ref().map(read).transpose()?;
        let sources = self.sources(reach, root_ca_pem.clone())?;
        let cloud = osimage_openstack::Options { root_ca_pem, stall_timeout: self.stall_timeout, on_request: None };
        let settings = Settings { cloud, max_transfers: self.max_transfers.into(), timeouts, default_resync };
        Ok(Services::new(settings, sources, SystemClock))
    }

    fn sources(&self, reach: Reach, root_ca_pem: Option<Vec<u8>>) -> anyhow::Result<RealSources> {
        let (policy, allow_files) = match reach {
            Reach::Network(policy) => (policy, false),
            Reach::Everything => (AddressPolicy::unrestricted(), true),
        };
        let fetcher = Fetcher::new(osimage_transfer::Settings {
            policy,
            root_ca_pem,
            stall_timeout: self.stall_timeout,
            max_image_size: self.max_image_size,
            ..Default::default()
        })?;
        let spool_dir = self.spool_dir.clone().unwrap_or_else(std::env::temp_dir);
        let converter = Converter::new(spool_dir, self.spool_limit, self.max_image_size);
        Ok(RealSources { fetcher, converter, allow_files })
    }
}

pub fn positive_duration(text: &str) -> anyhow::Result<Duration> {
    Some(osimage_api::parse_duration(text)?).filter(|it| !it.is_zero()).context("must be longer than zero")
}

/// A number of bytes, as Kubernetes writes quantities.
fn size(text: &str) -> anyhow::Result<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix('B').unwrap_or(unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000_f64), |prefix| (prefix, 1024_f64));
    let power = (0..).zip(["", "K", "M", "G", "T", "P"]).find(|(_, name)| name.eq_ignore_ascii_case(prefix));
    let bytes = power.zip(number.trim().parse::<f64>().ok()).map(|((power, _), number)| number * base.powi(power));
    // The cast saturates.
    Ok(bytes.filter(|bytes| *bytes >= 1.0).context("write a size such as 500Mi, 20G or 1Ti")? as u64)
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn reads_sizes() {
        for (text, bytes) in [("1", 1), ("2k", 2000), ("1.5Mi", 3 << 19), ("20GB", 20_000_000_000), ("1TiB", 1 << 40)] {
            assert_eq!(size(text).unwrap(), bytes, "{text}");
        }
        for text in ["", "0", "-1Gi", "Gi", "1X", "inf", "1e3"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
