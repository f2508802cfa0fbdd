//! Waits for an image, as an e2e suite would: `wait KIND NAMESPACE NAME`.
//!
//! Prints the Glance id, or exits with status 1 and the reason why there will be none.

use std::{error::Error, process::ExitCode};

use kube::{Api, Client};
use osimage_api::{OpenStackImage, orc, wait_until_available};

const USAGE: &str = "usage: wait OpenStackImage|Image NAMESPACE NAME";

async fn wait(arguments: &[String]) -> Result<String, Box<dyn Error>> {
    let [kind, namespace, name] = arguments else { return Err(USAGE.into()) };
    let client = Client::try_default().await?;
    Ok(match kind.to_lowercase().as_str() {
        "openstackimage" => wait_until_available(Api::<OpenStackImage>::namespaced(client, namespace), name).await?,
        "image" => wait_until_available(Api::<orc::Image>::namespaced(client, namespace), name).await?,
        _ => return Err(USAGE.into()),
    })
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match wait(&std::env::args().skip(1).collect::<Vec<_>>()).await {
        Ok(id) => {
            println!("{id}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
