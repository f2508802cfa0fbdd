//! The `osimage` binary. Dependencies point one way: `cli`, `kubernetes`, `image`, `plan`.

mod cli;
mod image;
mod kubernetes;
mod plan;

fn main() -> std::process::ExitCode {
    cli::main()
}
