//! Turns a URL into a verified, unpacked byte stream
