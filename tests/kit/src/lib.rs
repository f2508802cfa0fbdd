//! Sample images, a faulty origin and proxy, and access to the lab's servers

pub mod lab;
pub mod origin;
pub mod proxy;
pub mod samples;
pub mod tls;
