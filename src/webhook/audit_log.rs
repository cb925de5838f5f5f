//! Audit records as JSON lines.

use std::io::Write;

use prometheus_client::metrics::counter::Counter;

use super::Lines;
use crate::audit::Record;
use crate::text::clean_json;

pub struct AuditLog {
    lines: Lines,
    dropped: Counter,
}

impl AuditLog {
    pub fn start(out: impl Write + Send + 'static, dropped: Counter) -> Self {
        Self { lines: Lines::start(out, dropped.clone()), dropped }
    }

    /// Never waits. A record that cannot be queued is dropped and counted.
    pub fn write(&self, record: &Record) {
        match serde_json::to_string(record) {
            Ok(json) => self.lines.write(format!("{}\n", clean_json(&json)).into_bytes()),
            Err(_) => drop(self.dropped.inc()),
        }
    }

    /// Waits until every record so far is written, which may be never.
    pub async fn flush(&self) {
        self.lines.flush().await;
    }
}
