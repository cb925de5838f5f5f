//! Step functions. Each looks at an object and chooses one write, so a rerun after a crash converges.

pub mod abandon;
mod edit;
pub mod holds;
pub mod keeper;
pub mod protect;
mod terms;
pub mod unfence;
pub mod uninstall;

pub use edit::{Edit, Method};
pub use terms::{Action, TEARDOWN_HOLD, Terms, bars_uninstall, now_installed};
