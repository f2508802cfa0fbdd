//! Streams a verified, unpacked download into a chunked PUT.
//!
//! Usage: `pipe SOURCE_URL none|gz|xz|bz2|zstd|auto SHA256 TARGET_URL`. Prints the output's size and SHA-512.

use std::error::Error;
use std::sync::Arc;

use osimage_transfer::Decompress::{Auto, Bz2, Gz, Xz, Zstd};
use osimage_transfer::{Access, AddressPolicy, Fetcher, Settings, Source};

const USAGE: &str = "usage: pipe SOURCE_URL none|gz|xz|bz2|zstd|auto SHA256 TARGET_URL";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, codec, sha256, target] = &arguments[..] else { return Err(USAGE.into()) };
    let decompress = [Gz, Xz, Bz2, Zstd, Auto].into_iter().find(|known| known.to_string() == *codec);
    if decompress.is_none() && codec != "none" {
        return Err(USAGE.into());
    }
    let source = Source {
        url: url.parse()?,
        access: Access::default(),
        digest: Some(format!("sha256:{sha256}").parse()?),
        decompress,
        archive_member: None,
        disk_format: "raw".into(),
        container_format: "bare".into(),
    };
    let fetcher = Fetcher::new(Settings { policy: AddressPolicy::unrestricted(), ..Settings::default() })?;
    let transfer = fetcher.open(&source, Arc::default()).await?;

    let client = reqwest::Client::builder().tls_certs_only([]).build()?;
    let upload = client.put(target).body(reqwest::Body::wrap_stream(transfer.body)).send().await;
    // The verdict comes first: a failed source also fails the upload, and only the verdict says why.
    let summary = transfer.verdict.wait().await.transpose()?;
    upload?.error_for_status()?;
    let summary = summary.ok_or("the target answered before it had read the image")?;
    println!("{} {}", summary.size, summary.sha512);
    Ok(())
}
