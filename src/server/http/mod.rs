//! The listener, and its limits on connections, request bodies and time.

pub mod body;
mod rejections;
mod server;

pub use rejections::{Rejection, Rejections};
pub use server::{Server, Shutdown};
