//! Writes lines from a thread of their own, so that a stalled reader cannot stall admission.

use std::io::Write;
use std::sync::{Arc, mpsc};

use prometheus_client::metrics::counter::Counter;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

const QUEUE_BYTES: usize = 4 << 20;

enum Item {
    Line(Vec<u8>, OwnedSemaphorePermit),
    Mark(oneshot::Sender<()>),
}

pub struct Lines {
    queue: mpsc::Sender<Item>,
    space: Arc<Semaphore>,
    dropped: Counter,
}

impl Lines {
    pub fn start(mut out: impl Write + Send + 'static, dropped: Counter) -> Self {
        let (queue, items) = mpsc::channel();
        let failed = dropped.clone();
        std::thread::spawn(move || {
            for item in items {
                match item {
                    Item::Line(line, _space) => {
                        if out.write_all(&line).and_then(|()| out.flush()).is_err() {
                            failed.inc();
                        }
                    }
                    Item::Mark(reached) => drop(reached.send(())),
                }
            }
        });
        Self { queue, space: Arc::new(Semaphore::new(QUEUE_BYTES)), dropped }
    }

    /// Never waits. A line that finds the queue full is dropped and counted.
    pub fn write(&self, line: Vec<u8>) {
        let size = u32::try_from(line.capacity()).unwrap_or(u32::MAX);
        let space = self.space.clone().try_acquire_many_owned(size);
        if !space.is_ok_and(|space| self.queue.send(Item::Line(line, space)).is_ok()) {
            self.dropped.inc();
        }
    }

    /// Waits until every line so far is written, which may be never.
    pub async fn flush(&self) {
        let (mark, reached) = oneshot::channel();
        let _ = self.queue.send(Item::Mark(mark));
        let _ = reached.await;
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_stalled_reader_costs_counted_lines_and_no_wait() {
        let (reader, writer) = std::io::pipe().unwrap();
        let dropped = Counter::default();
        let lines = Lines::start(writer, dropped.clone());

        (0..10_000).for_each(|_| lines.write(format!("{:1023}\n", "").into_bytes().to_vec()));
        drop(lines);

        let written = BufReader::new(reader).lines().count() as u64;
        assert!(dropped.get() > 0 && written >= (QUEUE_BYTES / 1024) as u64);
        assert_eq!(written + dropped.get(), 10_000);
    }
}
