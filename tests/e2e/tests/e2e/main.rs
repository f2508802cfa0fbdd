//! The `osimage` binary against a real API server, Keystone and Glance.

