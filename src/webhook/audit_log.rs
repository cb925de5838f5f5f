//! Writes audit records from a thread of their own, so that a stalled stdout cannot stall admission.

use std::io::Write;
use std::sync::mpsc::{SyncSender, sync_channel};

use prometheus_client::metrics::counter::Counter;
use tokio::sync::oneshot;

use crate::audit::Record;

const QUEUE_LENGTH: usize = 4096;

pub struct AuditLog {
    queue: SyncSender<Vec<u8>>,
    dropped: Counter,
}

impl AuditLog {
    /// Also gives a signal that the log was dropped and everything queued has been written.
    pub fn start(
        mut out: impl Write + Send + 'static,
        dropped: Counter,
    ) -> (Self, oneshot::Receiver<()>) {
        let (queue, lines) = sync_channel::<Vec<u8>>(QUEUE_LENGTH);
        let (done, flushed) = oneshot::channel();
        let failed = dropped.clone();
        std::thread::spawn(move || {
            for line in lines {
                if out.write_all(&line).and_then(|()| out.flush()).is_err() {
                    failed.inc();
                }
            }
            let _ = done.send(());
        });
        (Self { queue, dropped }, flushed)
    }

    /// Never waits. A record that finds the queue full is dropped and counted.
    pub fn write(&self, record: &Record) {
        let line = serde_json::to_string(record).map(|json| (json + "\n").into_bytes());
        if !line.is_ok_and(|line| self.queue.try_send(line).is_ok()) {
            self.dropped.inc();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_stalled_reader_costs_counted_records_and_no_wait() {
        let record = serde_json::from_value(serde_json::json!({
            "version": 1, "time": "2027-01-15T08:00:00Z", "uid": "u", "verdict": "denied", "rules": [],
            "namespace": "apps", "name": "db", "operation": "UPDATE", "user": "alice", "holders": [],
            "reason": "two\nlines", "dryRun": false,
        }))
        .unwrap();
        let (reader, writer) = std::io::pipe().unwrap();
        let dropped = Counter::default();
        let (log, _) = AuditLog::start(writer, dropped.clone());

        (0..20_000).for_each(|_| log.write(&record));
        drop(log);

        let written = BufReader::new(reader).lines().count() as u64;
        assert!(dropped.get() > 0 && written >= QUEUE_LENGTH as u64);
        assert_eq!(written + dropped.get(), 20_000);
    }
}
