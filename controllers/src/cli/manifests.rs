//! `osimage manifests`

use clap::builder::{PossibleValuesParser, TypedValueParser};
use osimage_api::install::{Options, Variant, render};

#[derive(clap::Args)]
pub struct Manifests {
    /// Print only the CRDs
    #[arg(long)]
    crds_only: bool,
    /// The container image to run
    #[arg(long, default_value_t = Options::default().image)]
    image: String,
    /// `beside-orc` leaves the Image CRD to ORC; `single-namespace` can read only its own namespace
    #[arg(long, default_value_t = Variant::default(), value_parser = variant())]
    variant: Variant,
    /// Where the controller runs
    #[arg(long, default_value_t = Options::default().namespace)]
    namespace: String,
}

impl Manifests {
    pub fn run(self) -> anyhow::Result<()> {
        let Self { crds_only, image, variant, namespace } = self;
        super::print(render(&Options { variant, namespace, image, crds_only })?)
    }
}

fn variant() -> impl TypedValueParser<Value = Variant> {
    PossibleValuesParser::new(Variant::ALL.map(Variant::as_str)).try_map(|name| name.parse::<Variant>())
}
