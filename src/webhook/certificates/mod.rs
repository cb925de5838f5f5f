//! Where the serving certificate comes from: [`Files`], or a Secret that the replicas keep.
//!
//! ```text
//! issue ─► secret (what it should hold) ─► managed (the loop) ─► Secret, caBundle
//!                     choice (what is safe to serve) ◄─┘
//! ```

mod choice;
mod files;
mod issue;
mod managed;
mod secret;

pub use files::Files;
pub use issue::Order;
pub use managed::Managed;
