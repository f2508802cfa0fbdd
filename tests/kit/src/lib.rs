//! Sample images, a faulty origin and proxy, and access to the lab's servers
