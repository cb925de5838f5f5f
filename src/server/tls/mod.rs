//! Certificates: reading and checking them, and where the one that is served comes from.
//!
//! ```text
//! issue ─► secret (what it should hold) ─► managed (the loop) ─► Secret, caBundle
//!                     choice (what is safe to serve) ◄─┘─► serving ◄─ files, dev
//! ```

mod certificate;
mod choice;
pub mod dev;
mod files;
mod issue;
pub mod managed;
mod pair;
mod secret;
mod serving;

pub use certificate::{Certificate, provider, read_certificates};
pub use files::Files;
pub use issue::Order;
pub use pair::{Fault, Pair};
pub use serving::Serving;
