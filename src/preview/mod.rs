//! What a change in Git will make Flux uninstall.
//!
//! ```text
//! two sets of files ─► render ─► Rendering ─► compare ─► Report
//!                      (flux CLI)             (pure)  ▲
//!                                               live ─┘
//! ```

pub mod compare;
pub mod live;
pub mod render;
