//! A Kubernetes controller that puts verified disk images into OpenStack Glance
