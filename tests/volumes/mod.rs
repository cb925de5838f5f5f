//! Kept volumes, with both provisioners. The truth is the file in the volume.

mod accidents;
mod commands;
pub mod fixture;
mod lifetime;
pub mod operator;
mod policies;
