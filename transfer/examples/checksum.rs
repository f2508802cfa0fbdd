//! Prints the digest that a local checksum file gives for a file name.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [file, name] = &arguments[..] else { return Err("usage: checksum CHECKSUM_FILE IMAGE_NAME".into()) };
    println!("{}", osimage_transfer::find_checksum(&std::fs::read(file)?, name)?);
    Ok(())
}
