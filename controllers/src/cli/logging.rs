//! The controller's log.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
pub struct Logging {
    /// error, warn, info, debug or trace [default: info]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
    /// [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<Format>,
    #[arg(long, hide = true)]
    zap_log_level: Option<String>,
    #[arg(long, hide = true)]
    zap_encoder: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self) {
        // ORC's numeric levels are degrees of debug.
        let zap_level = self.zap_log_level.as_ref().map(|level| match level.as_str() {
            "info" => LevelFilter::INFO,
            "error" | "panic" => LevelFilter::ERROR,
            _ => LevelFilter::DEBUG,
        });
        let level = self.log_level.or(zap_level).unwrap_or(LevelFilter::INFO);
        // Libraries stay quiet at any level: their debug lines can hold whole URLs and Secrets.
        let filter = Targets::new().with_target("osimage", level).with_default(level.min(LevelFilter::ERROR));
        let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let zap_format = (self.zap_encoder.as_deref() == Some("json")).then_some(Format::Json);
        let layer = match self.log_format.or(zap_format).unwrap_or(Format::Text) {
            Format::Text => layer.with_ansi(std::io::stderr().is_terminal()).boxed(),
            Format::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry().with(layer).with(filter).init();
    }
}
