//! Kept volumes, with both provisioners. The truth is the file in the volume.

mod accidents;
pub mod application;
mod commands;
pub mod fixture;
mod lifetime;
mod move_release;
mod neighbours;
mod notices;
pub mod operator;
mod policies;
mod reruns;
mod restore;
