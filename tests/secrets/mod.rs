//! Kept Secrets, under the chart's RBAC. The truth is the data in the copy.

mod causes;
pub mod fixture;
mod keeping;
mod outages;
mod rights;
