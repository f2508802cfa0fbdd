//! A Keystone and Glance client for osimage
