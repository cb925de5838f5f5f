//! Model checks of the real step functions, over every interleaving with Kubernetes and people.

mod one_volume;
mod set;
mod shared;
