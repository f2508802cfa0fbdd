//! The Kubernetes kinds of osimage, their conditions, and a function that waits on them
